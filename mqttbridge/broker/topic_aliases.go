package broker

import (
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"
)

const (
	// maxInboundAliases is the broker's Topic Alias Maximum.
	maxInboundAliases = 16
	// maxOutboundAliases bounds the aliases that the broker assigns on one connection.
	maxOutboundAliases = 64
)

// inboundAliases holds the topics of a client's aliases, by alias - 1. Only the reader goroutine uses it.
type inboundAliases [maxInboundAliases]string

// resolveTopicAlias records the alias of p, or sets its empty TopicName from the alias.
func (c *conn) resolveTopicAlias(p *packets.Packet) error {
	alias := p.Properties.TopicAlias
	if alias == 0 || alias > maxInboundAliases {
		return NewReasonError(packets.ErrTopicAliasInvalid,
			"the client used the topic alias %d, which is not between 1 and %d", alias, maxInboundAliases)
	}
	if c.inboundAliases == nil {
		c.inboundAliases = new(inboundAliases)
	}
	topicName := &c.inboundAliases[alias-1]
	switch {
	case p.TopicName != "":
		if rejection := checkTopicName(p.TopicName); rejection != nil {
			return rejection
		}
		*topicName = strings.Clone(p.TopicName)
	case *topicName == "":
		return NewReasonError(packets.ErrProtocolViolation, "the client used the undefined topic alias %d", alias)
	default:
		p.TopicName = *topicName
	}
	return nil
}

// outboundAliases assigns aliases to the first topics that a connection receives. It is guarded by sendQueue.mu.
// A nil pointer assigns none.
type outboundAliases struct {
	maxCount int
	byTopic  map[string]uint16
}

func newOutboundAliases(topicAliasMaximum uint16) *outboundAliases {
	if topicAliasMaximum == 0 {
		return nil
	}
	return &outboundAliases{maxCount: min(int(topicAliasMaximum), maxOutboundAliases), byTopic: map[string]uint16{}}
}

// selectAlias returns the alias for a message on topicName, or 0. isDefined is true if the client has received it.
func (a *outboundAliases) selectAlias(topicName string) (alias uint16, isDefined bool) {
	if a == nil {
		return 0, false
	}
	alias, isDefined = a.byTopic[topicName]
	if !isDefined && len(a.byTopic) < a.maxCount {
		alias = uint16(len(a.byTopic) + 1)
	}
	return alias, isDefined
}

// recordMessage defines the result of selectAlias, once the message on topicName is certain to be written.
func (a *outboundAliases) recordMessage(topicName string) {
	if alias, isDefined := a.selectAlias(topicName); alias != 0 && !isDefined {
		a.byTopic[strings.Clone(topicName)] = alias
	}
}
