package enrollment

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/twoway/twoway/internal/base/apierror"
)

// deviceCountTTL is how long a count is reused, since reading it scans every device.
const deviceCountTTL = 10 * time.Second

// DeviceCounter counts the registered devices.
type DeviceCounter interface {
	CountDevices(ctx context.Context) (int, error)
}

// A capacity enforces enrollment.maxDevices. It misses concurrent requests, and for deviceCountTTL the changes that
// admins and other nodes make.
type capacity struct {
	store    DeviceCounter
	maxCount int
	queries  singleflight.Group
	readAt   time.Time

	mu    sync.Mutex
	count int
}

// getRemainingCount returns how many more devices may be enrolled, which may be negative.
func (c *capacity) getRemainingCount(ctx context.Context) (int, error) {
	refresh := func() (any, error) { return nil, c.refreshCount(context.WithoutCancel(ctx)) }
	select {
	case result := <-c.queries.DoChan("", refresh):
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.maxCount - c.count, result.Err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// refreshCount runs on one goroutine at a time, and is the only user of c.readAt.
func (c *capacity) refreshCount(ctx context.Context) error {
	if time.Since(c.readAt) < deviceCountTTL {
		return nil
	}
	count, err := c.store.CountDevices(ctx)
	if err != nil {
		return err
	}
	c.readAt = time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count = count
	return nil
}

func (c *capacity) addDevices(count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count += count
}

func (c *capacity) newLimitError() error {
	return apierror.Errorf(apierror.TooLarge,
		"only an admin key may create devices beyond %d (enrollment.maxDevices); nothing was changed", c.maxCount)
}
