package status

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/twoway/twoway/internal/auth"
)

const (
	// countTimeout bounds how long a response waits for the database.
	countTimeout = 500 * time.Millisecond
	// A count that has read more than maxUncachedCount commands is reused for countTTLFactor times its duration, but at
	// most maxCountTTL.
	maxUncachedCount = 10_000
	countTTLFactor   = 50
	maxCountTTL      = time.Minute
	maxCachedScopes  = 1024
)

// CommandStore counts open persistent commands.
type CommandStore interface {
	CountDeviceCommands(ctx context.Context, device string) (int, error)
	// CountCommands counts those of the devices in scope. scannedCount is how many it has examined.
	CountCommands(ctx context.Context, scope auth.DeviceScope) (count, scannedCount int, err error)
}

// QueuedCounter counts the open persistent commands of a node or its cluster on demand, so that writes need no counter.
type QueuedCounter struct {
	store CommandStore

	mu     sync.Mutex // guards each scopeCount
	counts *otter.Cache[string, *scopeCount]
}

type scopeCount struct {
	value     *int // nil until a count has succeeded
	expiresAt time.Time
	refresh   context.Context // nil unless a count is running; it ends with the count, or after countTimeout
}

// NewQueuedCounter returns a QueuedCounter that reads store.
func NewQueuedCounter(store CommandStore) *QueuedCounter {
	counts := otter.Must(&otter.Options[string, *scopeCount]{MaximumSize: maxCachedScopes})
	return &QueuedCounter{store: store, counts: counts}
}

// CountForDevice returns nil if the database does not respond in time.
func (c *QueuedCounter) CountForDevice(device string) *int {
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	count, err := c.store.CountDeviceCommands(ctx, device)
	if err != nil {
		return nil
	}
	return &count
}

// CountInScope returns the previous count, or nil, if the database does not respond in time.
func (c *QueuedCounter) CountInScope(scope auth.DeviceScope) *int {
	count, _ := c.counts.SetIfAbsent(fmt.Sprintf("%#v %#v", scope.Patterns, scope.Labels), &scopeCount{})
	if refresh := c.refreshIfExpired(count, scope); refresh != nil {
		<-refresh.Done()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return count.value
}

// refreshIfExpired returns count.refresh.
func (c *QueuedCounter) refreshIfExpired(count *scopeCount, scope auth.DeviceScope) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if count.refresh == nil && !time.Now().Before(count.expiresAt) {
		refresh, cancel := context.WithTimeout(context.Background(), countTimeout)
		count.refresh = refresh
		go func() {
			defer cancel()
			c.refreshCount(count, scope)
		}()
	}
	return count.refresh
}

func (c *QueuedCounter) refreshCount(count *scopeCount, scope auth.DeviceScope) {
	startedAt := time.Now()
	value, scannedCount, err := c.store.CountCommands(context.Background(), scope)
	c.mu.Lock()
	defer c.mu.Unlock()
	count.refresh = nil
	if err != nil {
		return
	}
	count.value = &value
	if scannedCount > maxUncachedCount {
		count.expiresAt = time.Now().Add(min(countTTLFactor*time.Since(startedAt), maxCountTTL))
	}
}
