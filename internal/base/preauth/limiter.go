// Package preauth limits unauthenticated connections to maxStrangers, so that they cannot exhaust the process's file
// descriptors. Some are also closed when Accept fails.
package preauth

import (
	"cmp"
	"container/list"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limiter tracks the unauthenticated connections of all listeners, which share the process's file descriptors.
type Limiter struct {
	capacity   int
	log        *slog.Logger
	logLimiter rate.Sometimes

	mu       sync.Mutex
	older    list.List // of net.Conn, oldest first; at most capacity/2 elements
	newer    list.List // the rest
	elements map[net.Conn]*list.Element
}

// New returns a Limiter for capacity connections.
func New(capacity int, log *slog.Logger) *Limiter {
	return &Limiter{
		capacity: capacity, log: log, logLimiter: rate.Sometimes{Interval: time.Second},
		elements: map[net.Conn]*list.Element{},
	}
}

// Add tracks connection. At capacity it closes the connection of median age. Closing the newest would let a flood block
// all devices, and closing the oldest would let many slow devices evict each other indefinitely.
func (l *Limiter) Add(connection net.Conn) {
	socket := UnwrapSocket(connection)
	l.mu.Lock()
	l.elements[socket] = l.newer.PushBack(socket)
	l.rebalanceLocked()
	var evicted net.Conn
	if len(l.elements) > l.capacity {
		evicted = l.removeLocked(l.newer.Front())
	}
	l.mu.Unlock()
	if evicted != nil {
		_ = evicted.Close()
	}
}

func (l *Limiter) rebalanceLocked() {
	if l.older.Len() < l.capacity/2 && l.newer.Len() > 0 {
		socket := l.newer.Remove(l.newer.Front()).(net.Conn)
		l.elements[socket] = l.older.PushBack(socket)
	}
}

// removeLocked removes element and returns its socket, or nil if element is nil.
func (l *Limiter) removeLocked(element *list.Element) net.Conn {
	if element == nil {
		return nil
	}
	l.older.Remove(element) // a no-op if element belongs to l.newer
	socket := l.newer.Remove(element).(net.Conn)
	delete(l.elements, socket)
	l.rebalanceLocked()
	return socket
}

// Remove stops tracking connection, if it is tracked.
func (l *Limiter) Remove(connection net.Conn) {
	socket := UnwrapSocket(connection)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeLocked(l.elements[socket])
}

// UnwrapSocket returns the connection underneath TLS and other wrappers, whose Close does not block.
func UnwrapSocket(connection net.Conn) net.Conn {
	if wrapper, ok := connection.(interface{ NetConn() net.Conn }); ok {
		return UnwrapSocket(wrapper.NetConn())
	}
	return connection
}

// Evict closes up to maxCount of the oldest connections, and returns how many it closed.
func (l *Limiter) Evict(maxCount int) (evicted int) {
	for ; evicted < maxCount; evicted++ {
		socket := l.removeOldest()
		if socket == nil {
			break
		}
		_ = socket.Close()
	}
	return evicted
}

func (l *Limiter) removeOldest() net.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.removeLocked(cmp.Or(l.older.Front(), l.newer.Front()))
}

// Len returns the number of tracked connections.
func (l *Limiter) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.elements)
}
