package preauth

import (
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

type fakeSocket struct {
	net.Conn
	closed bool
}

func (s *fakeSocket) Close() error {
	s.closed = true
	return nil
}

func TestLimiterClosesMiddleWhenFullAndEvictsOldest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 5).Draw(t, "size")
		l := New(capacity, slog.New(slog.DiscardHandler))
		var all, waiting []*fakeSocket
		evicted := map[*fakeSocket]bool{}
		evict := func(from, count int) {
			for _, s := range waiting[from : from+count] {
				evicted[s] = true
			}
			waiting = slices.Delete(waiting, from, from+count)
		}
		// A socket is identified by itself and by any TLS connection that wraps it.
		wrap := func(t *rapid.T, s *fakeSocket) net.Conn {
			return rapid.SampledFrom([]net.Conn{s, tls.Server(s, nil)}).Draw(t, "connection")
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				s := &fakeSocket{}
				l.Add(wrap(t, s))
				all, waiting = append(all, s), append(waiting, s)
				if len(waiting) > capacity {
					evict(capacity/2, 1)
				}
			},
			"remove": func(t *rapid.T) {
				s := rapid.SampledFrom(append([]*fakeSocket{{}}, all...)).Draw(t, "socket")
				l.Remove(wrap(t, s))
				waiting = slices.DeleteFunc(waiting, func(other *fakeSocket) bool { return other == s })
			},
			"evict": func(t *rapid.T) {
				maxCount := rapid.IntRange(0, 3).Draw(t, "maxCount")
				expected := min(maxCount, len(waiting))
				evict(0, expected)
				if l.Evict(maxCount) != expected {
					t.Fatalf("Evict did not return %d", expected)
				}
			},
			"": func(t *rapid.T) {
				if l.Len() != len(waiting) || slices.ContainsFunc(all, func(s *fakeSocket) bool { return s.closed != evicted[s] }) {
					t.Fatalf("%d are waiting, expected %d, or the wrong one was closed", l.Len(), len(waiting))
				}
			},
		})
	})
}

func TestLimiterAdmitsSlowDevicesBeyondCapacity(t *testing.T) {
	const capacity, deviceCount, ticksToLogIn = 10, 100, 30
	l := New(capacity, slog.New(slog.DiscardHandler))
	var arrivals []*fakeSocket // one per tick, until every device is authenticated
	loggedIn := 0
	for tick := 0; loggedIn < deviceCount && tick < 100*deviceCount; tick++ {
		arrivals = append(arrivals, &fakeSocket{})
		l.Add(arrivals[tick])
		if startTick := tick - ticksToLogIn; startTick >= 0 && !arrivals[startTick].closed {
			l.Remove(arrivals[startTick])
			loggedIn++
		}
	}
	if loggedIn < deviceCount {
		t.Errorf("only %d of %d authenticated", loggedIn, deviceCount)
	}
}
