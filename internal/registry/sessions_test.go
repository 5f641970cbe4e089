package registry_test

import (
	"testing"

	"github.com/twoway/twoway/internal/registry"
)

func TestSignOutBeyondTheLimitRevokesAllSessionsAndFreesTheRows(t *testing.T) {
	f := newFixture(t)
	openSessions := func() *registry.Sessions {
		sessions, err := registry.OpenSessions(t.Context(), f.store)
		f.must(err)
		sessions.SetMaxCount(2)
		return sessions
	}
	sessions := openSessions()
	var revoked []registry.SessionID
	signIn := func(subject string) registry.SessionID {
		id := registry.SessionID{Subject: subject, Generation: sessions.GetGeneration(subject)}
		revoked = append(revoked, id)
		return id
	}
	for _, subject := range []string{"a", "b", "a"} {
		f.must(sessions.Revoke(t.Context(), signIn(subject)))
	}
	openSession, err := sessions.GetContext(signIn("a"))
	f.must(err)
	f.must(sessions.Revoke(t.Context(), signIn("c")))
	if openSession.Err() == nil {
		t.Error("the open session of another user was not revoked")
	}

	rows, err := f.store.SignOuts(t.Context())
	if err != nil || len(rows) != 1 {
		t.Errorf("the stored sign-outs are %v (%v), expected one", rows, err)
	}
	for _, sessions := range []*registry.Sessions{sessions, openSessions()} {
		for _, id := range revoked {
			if _, err := sessions.GetContext(id); err == nil {
				t.Errorf("session %v is valid, expected it to be revoked", id)
			}
			id.Generation = sessions.GetGeneration(id.Subject)
			_, err := sessions.GetContext(id)
			f.must(err)
		}
	}
}
