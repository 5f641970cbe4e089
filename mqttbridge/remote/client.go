package remote

import (
	"context"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// A client is one MQTT connection through either client library. It has a clean session and never reconnects, because a
// resumed session or a reconnect would send commands whose calls have already failed.
type client interface {
	// subscribe returns a reasonCode if the broker rejects filter. It requests the QoS of selectSubscriptionQoS.
	subscribe(ctx context.Context, filter string) error
	// unsubscribe returns once the UNSUBACK has arrived, whatever its reason code.
	unsubscribe(ctx context.Context, filter string) error
	// publish is not safe for concurrent use. It returns once message is queued behind the previous one. trace
	// may be nil.
	publish(ctx context.Context, message *profile.Message, trace *tracecontext.Context, ttl time.Duration) confirmation
	close()
}

// A confirmation waits until a message is in the socket (QoS 0) or has its PUBACK, whose reason code it returns.
type confirmation func(ctx context.Context) (code reasonCode, err error)

func newCompletedConfirmation(err error) confirmation {
	return func(context.Context) (reasonCode, error) { return 0, err }
}

// clientOptions are the options of both client libraries.
type clientOptions struct {
	*endpoint
	socket           *socket
	clientID         string
	qos              byte
	maxPacket        int
	onMessage        func(message *inboundMessage)
	onConnectionLost func(error)
}

// inboundMessage is a message from the broker.
type inboundMessage struct {
	profile.Message
	qos        byte
	isRetained bool      // the broker replayed it for a new subscription
	expiresAt  time.Time // zero unless it has an MQTT 5 Message Expiry Interval

	trace *tracecontext.Context // only of a call from a device
}

// brokerLimits are the limits from the broker's CONNACK.
type brokerLimits struct {
	maxInFlight      int // unacknowledged messages
	maxPacket        int // zero if the broker announces none
	supportsRetained bool
}

const (
	keepalive         = 15 * time.Second
	maxUnacknowledged = 4096
)

// isRejection reports whether err is the broker's response to a request, rather than a failure of the connection.
func isRejection(err error) bool {
	_, isReasonCode := errors.AsType[reasonCode](err)
	return isReasonCode
}
