package remote

import (
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// A feature is a measurable property of a PUBLISH that some brokers limit without announcing it. They enforce such a
// limit by closing the connection, which all devices share.
type feature struct {
	dimension dimension
	value     int // 1 for a character
}

// A dimension is one of the constants below, or else an ASCII character that occurs in the topic.
type dimension rune

const (
	packetBytes dimension = -1 - iota
	topicBytes
	topicLevels
	resultTopics // the permission to publish the results of calls from devices, which an ACL may lack
)

// Every broker is assumed to accept these values. The topic limits are those of AWS IoT Core and Azure Event Grid.
const (
	safePacketBytes = 1024
	safeTopicBytes  = 256
	safeTopicLevels = 8
)

// maxHeaderBytes is the most that a PUBLISH adds to the fields of a profile.Message.
const maxHeaderBytes = 24

func getPacketSize(m *profile.Message) int {
	return maxHeaderBytes + len(m.Topic) + len(m.Payload) + len(m.ResponseTopic) + len(m.Correlation)
}

// listFeatures returns the features of m that a broker may not accept. It allocates nothing if there are none.
func listFeatures(m *profile.Message, isPacketLimitKnown bool) (features []feature) {
	if size := getPacketSize(m); size > safePacketBytes && !isPacketLimitKnown {
		features = append(features, feature{packetBytes, size})
	}
	if len(m.Topic) > safeTopicBytes {
		features = append(features, feature{topicBytes, len(m.Topic)})
	}
	if levelCount := strings.Count(m.Topic, "/") + 1; levelCount > safeTopicLevels {
		features = append(features, feature{topicLevels, levelCount})
	}
	for _, character := range m.Topic {
		if !isSafeCharacter(character) {
			features = append(features, feature{dimension(character), 1})
		}
	}
	return features
}

func isSafeCharacter(r rune) bool {
	return r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/-_.:", r)
}

const probeTopic = "twoway/probe/x"

// buildProbe returns a message below twoway/probe that has f, and no other feature.
func (f feature) buildProbe() *profile.Message {
	switch f.dimension {
	case packetBytes:
		// NATS limits the payload rather than the packet, so the payload alone is as large as the command's fields.
		return &profile.Message{Topic: probeTopic, Payload: make([]byte, f.value-maxHeaderBytes)}
	case topicBytes:
		return &profile.Message{Topic: probeTopic + strings.Repeat("x", f.value-len(probeTopic))}
	case topicLevels:
		return &profile.Message{Topic: probeTopic + strings.Repeat("/x", f.value-strings.Count(probeTopic, "/")-1)}
	}
	return &profile.Message{Topic: probeTopic + string(rune(f.dimension)) + "x"}
}

var errResultsDenied = apierror.Errorf(apierror.Unavailable,
	"the broker closes a connection that publishes on devices/+/rpc/result/+; allow that in its ACL")

func (f feature) newRejectionError() error {
	var description string
	switch f.dimension {
	case packetBytes:
		return apierror.Errorf(apierror.TooLarge, "the command needs %d bytes, and the broker closes a connection that "+
			"sends too large a packet; send smaller params, or set broker.maxPacket to the broker's limit", f.value)
	case resultTopics:
		return errResultsDenied
	case topicBytes:
		description = fmt.Sprintf("%d bytes", f.value)
	case topicLevels:
		description = fmt.Sprintf("%d levels", f.value)
	default:
		description = fmt.Sprintf("the character %q", rune(f.dimension))
	}
	return apierror.Invalidf("the command's topic has %s, and the broker closes a connection that publishes on such a "+
		"topic; change the method or the device's topic", description)
}

// A featureTable holds a limit for each dimension, so it has fewer than 128 entries.
type featureTable struct {
	mu     sync.Mutex
	limits map[dimension]featureLimit
}

type featureLimit struct {
	value     int
	expiresAt time.Time // zero if the limit does not expire
}

// get returns the limit of d. The value of an absent or expired one is zero.
func (table *featureTable) get(d dimension) (value int, wasSet bool) {
	table.mu.Lock()
	defer table.mu.Unlock()
	limit, wasSet := table.limits[d]
	if !limit.expiresAt.IsZero() && time.Now().After(limit.expiresAt) {
		return 0, true
	}
	return limit.value, wasSet
}

func (table *featureTable) set(d dimension, limit featureLimit) {
	table.mu.Lock()
	defer table.mu.Unlock()
	if table.limits == nil {
		table.limits = map[dimension]featureLimit{}
	}
	table.limits[d] = limit
}

// isRejected reports whether f reaches the limit, in a table of the smallest rejected values.
func (table *featureTable) isRejected(f feature) bool {
	minRejected, _ := table.get(f.dimension)
	return minRejected > 0 && f.value >= minRejected
}
