package preauth

import (
	"errors"
	"net"
	"time"
)

// WrapListener returns a listener whose Accept evicts connections and retries on any error but net.ErrClosed.
func (l *Limiter) WrapListener(listener net.Listener) net.Listener {
	return evictingListener{listener, l}
}

type evictingListener struct {
	net.Listener
	limiter *Limiter
}

func (l evictingListener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err == nil || errors.Is(err, net.ErrClosed) {
			return socket, err
		}
		// The likely cause is file descriptor exhaustion. Evicting several connections frees some for the database too.
		const maxEvictions = 32
		l.limiter.logLimiter.Do(func() { l.limiter.log.Warn("cannot accept a connection", "error", err) })
		evictedCount := l.limiter.Evict(min(maxEvictions, (l.limiter.Len()+1)/2))
		if evictedCount == 0 {
			time.Sleep(50 * time.Millisecond)
		}
	}
}
