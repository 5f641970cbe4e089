package registry

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twoway/twoway/internal/base/apierror"
)

const (
	// maxSignOuts bounds the users whose sign-outs are stored. The next one revokes the sessions of all users instead,
	// which makes every row obsolete.
	maxSignOuts = 100_000
	// AllSubjects is the Subject of a SessionID that applies to every user.
	AllSubjects = ""
)

var errSignedOut = apierror.Errorf(apierror.Unauthorized, "the user of this session token has signed out")

// SessionID identifies all session tokens that a user of single sign-on has been issued between two sign-outs.
// Revoking them together needs one row for each user, however often that user signs in.
type SessionID struct {
	Subject    string
	Generation int64
}

// SignOutStore is the storage that Sessions needs.
type SignOutStore interface {
	// SignOuts returns the first valid session of each user who has signed out.
	SignOuts(ctx context.Context) ([]SessionID, error)
	ChangeStore
}

// Sessions holds in memory which session tokens are revoked.
type Sessions struct {
	store    SignOutStore
	runner   txRunner
	maxCount int // maxSignOuts

	mu          sync.Mutex
	generations map[string]int64 // the first valid one, by subject
	active      map[SessionID]activeSession
}

type activeSession struct {
	ctx    context.Context
	revoke context.CancelCauseFunc
}

// OpenSessions loads the stored sign-outs.
func OpenSessions(ctx context.Context, store SignOutStore) (*Sessions, error) {
	s := &Sessions{
		store: store, runner: &localRunner{store, newFIFOLock()}, maxCount: maxSignOuts,
		generations: map[string]int64{}, active: map[SessionID]activeSession{},
	}
	return s, s.reload(ctx)
}

// FollowSessions makes sessions follow the log too. Call it before they and the Follower are in use.
func (f *Follower) FollowSessions(ctx context.Context, sessions *Sessions) error {
	sessions.runner = f
	f.reloaders[KindSignOuts] = sessions.reload
	return sessions.reload(ctx) // they may have been loaded before the Follower's version
}

func (s *Sessions) reload(ctx context.Context) error {
	firstValid, err := s.store.SignOuts(ctx)
	if err != nil {
		return err
	}
	s.revokeEarlier(firstValid...)
	return nil
}

func (s *Sessions) revokeEarlier(firstValid ...SessionID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range firstValid {
		s.generations[id.Subject] = max(s.generations[id.Subject], id.Generation)
	}
	maps.DeleteFunc(s.generations, func(subject string, generation int64) bool {
		return subject != AllSubjects && generation <= s.generations[AllSubjects]
	})
	for id, session := range s.active {
		if id.Generation < s.getGenerationLocked(id.Subject) {
			session.revoke(errSignedOut)
			delete(s.active, id)
		}
	}
}

// GetGeneration returns the generation for a new session token of subject.
func (s *Sessions) GetGeneration(subject string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.getGenerationLocked(subject)
}

func (s *Sessions) getGenerationLocked(subject string) int64 {
	return max(s.generations[subject], s.generations[AllSubjects])
}

// GetContext returns a context that is cancelled, with an *apierror.Error as its cause, when the session is revoked.
// It returns that error instead for a revoked session.
func (s *Sessions) GetContext(id SessionID) (context.Context, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id.Generation < s.getGenerationLocked(id.Subject) {
		return nil, errSignedOut
	}
	session, isActive := s.active[id]
	if !isActive {
		session.ctx, session.revoke = context.WithCancelCause(context.Background())
		s.active[id] = session
	}
	return session.ctx, nil
}

// Revoke ends a session and all earlier ones of its user, on every node.
func (s *Sessions) Revoke(ctx context.Context, id SessionID) error {
	var firstValid SessionID
	return s.runner.run(ctx, func(ctx context.Context, writer Writer) error {
		firstValid = s.getSuccessor(id)
		return writer.SaveSignOut(ctx, firstValid)
	}, func() { s.revokeEarlier(firstValid) })
}

// getSuccessor returns the first session that stays valid after the sign-out of id.
func (s *Sessions) getSuccessor(id SessionID) SessionID {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, hasSignedOut := s.generations[id.Subject]; hasSignedOut || len(s.generations) < s.maxCount {
		return SessionID{Subject: id.Subject, Generation: id.Generation + 1}
	}
	latest := slices.Max(slices.Collect(maps.Values(s.generations)))
	return SessionID{Subject: AllSubjects, Generation: max(latest, id.Generation) + 1}
}
