// Package brokerstate defines what the bundled broker stores: retained messages, and the persistent sessions of
// applications. It never includes a command. The JSON tags are part of the stored format.
package brokerstate

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/devicestate"
)

// Store is the storage that the broker needs. Each write is one transaction, and may be repeated after an error.
type Store interface {
	// SaveRetained skips a message unless its RetainedAt is later than that of the stored one on its topic.
	SaveRetained(ctx context.Context, messages []*Retained) error
	// EachRetained visits up to maxCount messages whose Revision is above afterRevision, in order of Revision.
	EachRetained(ctx context.Context, afterRevision int64, maxCount int, visit func(*Retained)) error
	// DeleteExpiredRetained deletes one page of the messages whose DeleteAt is earlier than before.
	DeleteExpiredRetained(ctx context.Context, before time.Time) (rowCount int64, err error)

	// ChangeApplicationSessions applies changes in order. It skips the sessions that holder does not hold, and returns
	// their ids.
	ChangeApplicationSessions(ctx context.Context, holder string, changes []*SessionChange) (lostIDs []string, err error)
	// FindApplicationSession returns a session with this key and client id, or nil.
	FindApplicationSession(ctx context.Context, key Key, clientIDHash auth.Hash) (*Session, error)
	// ListUnheldSessions returns up to maxCount sessions whose holder has no lease, in order of id, after afterID.
	ListUnheldSessions(ctx context.Context, afterID string, maxCount int) ([]*Session, error)
	// ClaimApplicationSession makes holder the holder of session, unless another node has claimed it since it was read.
	// It returns the stored session in either case, or nil if there is none.
	ClaimApplicationSession(ctx context.Context, session *Session, holder string) (*Session, error)
	// ListQueuedMessages returns the messages of a session in order of Sequence.
	ListQueuedMessages(ctx context.Context, sessionID string) ([]*QueuedMessage, error)

	// RenewHolderLease extends the lease of holder, and deletes the leases that expired earlier than deleteBefore.
	RenewHolderLease(ctx context.Context, holder string, expiresAt, deleteBefore time.Time) error
	DeleteHolderLease(ctx context.Context, holder string) error
}

// Key identifies an API key. A later key with the same Name has another ID. The built-in key has an empty ID.
type Key struct{ Name, ID string }

// Message is an MQTT application message.
type Message struct {
	Topic         string      `json:"topic"`
	Payload       []byte      `json:"-"` // has its own column
	QoS           byte        `json:"qos,omitzero"`
	OwnerID       string      `json:"owner,omitzero"` // the device that owns Topic
	ExpiresAt     time.Time   `json:"expiresAt,omitzero"`
	ResponseTopic string      `json:"responseTopic,omitzero"`
	Correlation   []byte      `json:"correlation,omitzero"`
	ContentType   string      `json:"contentType,omitzero"`
	IsText        bool        `json:"isText,omitzero"`
	User          [][2]string `json:"user,omitzero"` // the key and value of each User Property

	// WillPayload is set on a retained message that its connection's will would replace. It may be empty.
	WillPayload *[]byte `json:"willPayload,omitzero"`
}

// Retained is the retained message of a topic. One with an empty Payload is a tombstone, which records a deletion.
type Retained struct {
	Message
	DeviceID   string // the publisher, unless Key is
	Key        Key
	RetainedAt time.Time // orders the messages of one topic, to the microsecond
	DeleteAt   time.Time // zero keeps it indefinitely

	// EachRetained sets these.
	Revision int64 // increases in the order of the commits
	IsOrphan bool  // the publisher has been deleted
}

// Session is an application's persistent session, without its messages.
type Session struct {
	ID           string
	Key          Key
	ClientIDHash auth.Hash
	// Holder is the id of the node that has the session in memory. It is "" on a single node, and between two holders.
	Holder string
	// Subscriptions is nil in a SessionChange that leaves them as they are.
	Subscriptions []devicestate.Subscription
	State         SessionState
	IsOrphan      bool // Key has been deleted; set by the Store
}

// SessionState is the part of a Session that changes often.
type SessionState struct {
	ExpirySeconds  float64    `json:"expirySeconds"`
	DisconnectedAt time.Time  `json:"disconnectedAt,omitzero"` // zero while connected
	InFlight       []InFlight `json:"inFlight,omitzero"`
	ReceivedIDs    []uint16   `json:"receivedIds,omitzero"` // the client's QoS 2 messages that await their PUBREL
}

// InFlight is a message that has been sent and is not complete.
type InFlight struct {
	Sequence   int64  `json:"sequence"`
	PacketID   uint16 `json:"packetId"`
	IsReceived bool   `json:"isReceived,omitzero"` // its PUBREC has arrived, and its QueuedMessage is removed
}

// QueuedMessage is a message that a session has yet to deliver. Its QoS is that of the delivery.
type QueuedMessage struct {
	Message
	Sequence        int64 `json:"-"`
	Retain          bool  `json:"retain,omitzero"`
	SubscriptionIDs []int `json:"subscriptionIds,omitzero"`
	// IsReference means that the message is the retained one of Topic, whose content is not stored again.
	IsReference bool `json:"isReference,omitzero"`
}

// SessionChange is a write to one session.
type SessionChange struct {
	SessionID        string
	IsNew            bool     // the session may have no row yet
	Session          *Session // nil if it has not changed
	RemovedSequences []int64
	Added            []*QueuedMessage
	IsReleased       bool // the holder gives the session up
	IsDeleted        bool
}
