package preauth

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

type trackedConnKey struct{}

// A trackedConn is an HTTP connection of a server.
type trackedConn struct {
	tracker         *serverTracker
	connection      net.Conn
	isAuthenticated atomic.Bool // set under tracker.mu
	owner           string      // guarded by tracker.mu
}

// serverTracker counts a server's authenticated connections by owner.
type serverTracker struct {
	limiter     *Limiter
	maxPerOwner int

	mu           sync.Mutex
	conns        map[net.Conn]*trackedConn
	countByOwner map[string]int
}

// TrackServer counts each connection of server as unauthenticated until MarkAuthenticated is called for one of its
// requests. An owner's connections beyond two thirds of the limit on open files stay so, and can therefore be evicted.
func (l *Limiter) TrackServer(server *http.Server) {
	tracker := &serverTracker{
		limiter: l, maxPerOwner: MaxConnectionsForFileLimit() / 4 * 3,
		conns: map[net.Conn]*trackedConn{}, countByOwner: map[string]int{},
	}
	server.ConnContext = func(ctx context.Context, connection net.Conn) context.Context {
		return context.WithValue(ctx, trackedConnKey{}, tracker.addConn(connection))
	}
	server.ConnState = func(connection net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			tracker.removeConn(connection)
		}
	}
}

func (t *serverTracker) addConn(connection net.Conn) *trackedConn {
	t.limiter.Add(connection)
	tracked := &trackedConn{tracker: t, connection: connection}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.conns[connection] = tracked
	return tracked
}

func (t *serverTracker) removeConn(connection net.Conn) {
	t.limiter.Remove(connection)
	t.mu.Lock()
	defer t.mu.Unlock()
	tracked := t.conns[connection]
	delete(t.conns, connection)
	if tracked == nil || !tracked.isAuthenticated.Load() {
		return
	}
	t.countByOwner[tracked.owner]--
	if t.countByOwner[tracked.owner] == 0 {
		delete(t.countByOwner, tracked.owner)
	}
}

// MarkAuthenticated removes the connection of r from its Limiter. Call it once r is fully read, and authenticated as
// owner, which names a key or a device.
func MarkAuthenticated(r *http.Request, owner string) {
	tracked, ok := r.Context().Value(trackedConnKey{}).(*trackedConn)
	if !ok || tracked.isAuthenticated.Load() {
		return
	}
	t := tracked.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	isOpen := t.conns[tracked.connection] == tracked // an HTTP/2 request can outlive its connection
	if !isOpen || tracked.isAuthenticated.Load() || t.countByOwner[owner] >= t.maxPerOwner {
		return
	}
	t.countByOwner[owner]++
	tracked.owner = owner
	tracked.isAuthenticated.Store(true)
	t.limiter.Remove(tracked.connection)
}
