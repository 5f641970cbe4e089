// Package election runs a task on one node at a time, under a lease in the database.
package election

import (
	"context"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// TTL is how long a lease outlasts its last renewal.
	TTL = 10 * time.Second
	// RetryInterval is how often the holder renews a lease, and how often the other nodes should call RunTerm.
	RetryInterval = 2 * time.Second
	// expiryMargin is how long before the lease's expiry a task that could not renew it is cancelled.
	expiryMargin   = 2 * time.Second
	releaseTimeout = time.Second
)

// Store holds leases, and measures their expiry on one clock.
type Store interface {
	// AcquireLease acquires or renews a lease. It reports false if another holder's has not expired.
	AcquireLease(ctx context.Context, name, holder string, ttl time.Duration) (isHeld bool, err error)
	// ReleaseLease does nothing unless holder has the lease.
	ReleaseLease(ctx context.Context, name, holder string) error
}

// Lease names a task, and this node as a candidate for it.
type Lease struct {
	Store        Store
	Name, Holder string
}

// RunTerm runs task if it can acquire the lease, and otherwise returns at once. The task's context ends with ctx, or
// when the lease is lost. A process that was paused notices that late, so task must fence its own writes.
func (l Lease) RunTerm(ctx context.Context, task func(context.Context)) error {
	validUntil, isHeld, err := l.acquire(ctx)
	if !isHeld {
		return err
	}
	termCtx, endTerm := context.WithCancel(ctx)
	expiry := time.AfterFunc(time.Until(validUntil), endTerm)
	defer expiry.Stop()
	var renewal sync.WaitGroup
	renewal.Go(func() {
		defer endTerm()
		l.renewUntilLost(termCtx, expiry)
	})
	task(termCtx)
	endTerm()
	renewal.Wait()
	releaseCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	return l.Store.ReleaseLease(releaseCtx, l.Name, l.Holder)
}

func (l Lease) acquire(ctx context.Context) (validUntil time.Time, isHeld bool, err error) {
	validUntil = time.Now().Add(TTL - expiryMargin)
	isHeld, err = l.Store.AcquireLease(ctx, l.Name, l.Holder, TTL)
	return validUntil, isHeld && err == nil, err
}

func (l Lease) renewUntilLost(ctx context.Context, expiry *time.Timer) {
	for timeutil.Sleep(ctx, RetryInterval) {
		validUntil, isHeld, err := l.acquire(ctx)
		switch {
		case isHeld:
			expiry.Reset(time.Until(validUntil))
		case err == nil:
			return
		}
	}
}
