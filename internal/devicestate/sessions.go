package devicestate

import (
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
)

const (
	// MaxSessionsPerDevice bounds a device's stored sessions. Beyond it, those that expire first are deleted.
	MaxSessionsPerDevice = 16
	// sessionSweepInterval is how often expired sessions are deleted. Their rows remain at least that long, so that
	// Generation still rejects a delayed write from an earlier connection.
	sessionSweepInterval = 10 * time.Minute
)

// SessionKey identifies a session. DeviceUUID distinguishes the device from a deleted one with the same id.
type SessionKey struct {
	DeviceID, DeviceUUID string
	ClientIDHash         auth.Hash
}

// Session is a device's persistent MQTT session. It is immutable once saved.
type Session struct {
	SessionKey
	Generation    int64 // increases with each connection that uses the session
	ExpiresAt     time.Time
	Subscriptions []Subscription // oldest first
}

// Subscription is one topic filter of a session, with its MQTT options. The JSON tags are a stored format.
type Subscription struct {
	Filter            string `json:"filter"`
	QoS               byte   `json:"qos"`
	Identifier        int    `json:"identifier,omitzero"`
	NoLocal           bool   `json:"noLocal,omitzero"`
	RetainAsPublished bool   `json:"retainAsPublished,omitzero"`
}

// LoadSession returns the latest session for key, which may have expired, or nil. Call it under no lock.
func (s *State) LoadSession(ctx context.Context, key SessionKey) (*Session, error) {
	// The queue is read first: a write that leaves it meanwhile is then in the database.
	unwritten, _ := s.sessionWrites.get(key.DeviceID)
	stored, err := s.options.Store.LoadSession(ctx, key)
	if err != nil {
		return nil, err
	}
	if index := findSession(unwritten, key); index >= 0 && !isSuperseded(unwritten[index], stored) {
		return unwritten[index], nil
	}
	return stored, nil
}

// SaveSession queues session, unless one with a higher Generation exists. It never blocks.
// To discard a session, save it with an ExpiresAt that is not in the future.
func (s *State) SaveSession(session *Session) PendingWrite {
	return s.sessionWrites.update(session.DeviceID, func(unwritten []*Session) []*Session {
		sessions := slices.Clone(unwritten)
		switch index := findSession(sessions, session.SessionKey); {
		case index < 0:
			sessions = append(sessions, session)
		case !isSuperseded(session, sessions[index]):
			sessions[index] = session
		}
		slices.SortFunc(sessions, func(a, b *Session) int { return b.ExpiresAt.Compare(a.ExpiresAt) })
		return sessions[:min(len(sessions), MaxSessionsPerDevice)]
	})
}

func findSession(sessions []*Session, key SessionKey) (index int) {
	return slices.IndexFunc(sessions, func(session *Session) bool { return session.SessionKey == key })
}

// isSuperseded reports whether other, which may be nil, belongs to a later connection than session.
func isSuperseded(session, other *Session) bool {
	return other != nil && other.Generation > session.Generation
}

func (s *State) writeSessions(ctx context.Context, sessionsByDevice [][]*Session) error {
	return s.options.Store.SaveSessions(ctx, slices.Concat(sessionsByDevice...))
}

func (s *State) deleteExpiredSessions(ctx context.Context) error {
	for {
		rowCount, err := s.options.Store.DeleteExpiredSessions(ctx, time.Now().Add(-sessionSweepInterval))
		if err != nil || rowCount == 0 {
			return err
		}
	}
}
