package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

// RequestTimeout bounds each request to Redis or to another node.
const RequestTimeout = 2 * time.Second

// Redis connects on first use, so that a node can start before its Redis server.
type Redis struct {
	options   rueidis.ClientOption
	keyPrefix string

	dialMu   sync.Mutex
	isClosed bool // guarded by dialMu
	client   atomic.Pointer[rueidis.Client]
}

var errInvalidURL = errors.New("the URL must look like redis://user:password@host:6379, " +
	"with the scheme redis, rediss, valkey, valkeys or unix")

// ParseURL validates a Redis URL. Its error never quotes rawURL, which may contain a password.
func ParseURL(rawURL string) (rueidis.ClientOption, error) {
	options, err := rueidis.ParseURL(rawURL)
	if err != nil {
		return options, errInvalidURL
	}
	options.DisableRetry = true // a repeated publish would be a repeated command
	options.DisableCache = true
	options.AlwaysPipelining = true
	options.PipelineMultiplex = -1 // one connection, which keeps messages in order
	options.Dialer = net.Dialer{Timeout: RequestTimeout, KeepAlive: time.Second}
	options.ConnWriteTimeout = RequestTimeout
	options.Sentinel.Dialer = options.Dialer
	options.Sentinel.TLSConfig = options.TLSConfig
	// rueidis uses the URL's credentials only for the primary. A Sentinel that requires no password accepts any.
	parsed, _ := url.Parse(rawURL) // rueidis.ParseURL has validated it
	query := parsed.Query()
	options.Sentinel.Username = query.Get("sentinel_username")
	options.Sentinel.Password = cmp.Or(query.Get("sentinel_password"), options.Password)
	return options, nil
}

// NewRedis returns a connection whose keys and channels are prefixed with clusterName.
func NewRedis(rawURL, clusterName string) (*Redis, error) {
	options, err := ParseURL(rawURL)
	return &Redis{options: options, keyPrefix: "{twoway:" + clusterName + "}:"}, err
}

// Key returns the full name of a key or channel. All have the same hash tag, because a script can access only one slot
// of a Redis Cluster.
func (r *Redis) Key(name string) string { return r.keyPrefix + name }

// Client returns a client that reconnects automatically.
func (r *Redis) Client() (rueidis.Client, error) {
	if client := r.client.Load(); client != nil {
		return *client, nil
	}
	r.dialMu.Lock()
	defer r.dialMu.Unlock()
	if client := r.client.Load(); client != nil {
		return *client, nil
	}
	if r.isClosed {
		return nil, rueidis.ErrClosing
	}
	client, err := rueidis.NewClient(r.options)
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %w", err)
	}
	r.client.Store(&client)
	return client, nil
}

// ResetConnections makes the next request resolve the server's name and connect again, because a demoted primary keeps
// its connections open. The clients of Sentinel and Redis Cluster find the new primary themselves, and are kept.
func (r *Redis) ResetConnections() {
	client := r.client.Load()
	if client != nil && (*client).Mode() == rueidis.ClientModeStandalone {
		r.client.Store(nil)
		(*client).Close()
	}
}

// Close closes all connections.
func (r *Redis) Close() {
	r.dialMu.Lock()
	defer r.dialMu.Unlock()
	r.isClosed = true
	client := r.client.Swap(nil)
	if client != nil {
		(*client).Close()
	}
}

// NewRequestContext returns a context that expires after RequestTimeout.
func NewRequestContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), RequestTimeout)
}
