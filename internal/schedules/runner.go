package schedules

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	maxWorkerCount = 4
	errorDelay     = time.Second
	// pollInterval is how soon a node of a cluster sees the changes of the other nodes.
	pollInterval = time.Second
	// clockCheckInterval bounds the delay after a step of the wall clock, which timers do not follow.
	clockCheckInterval = 10 * time.Second
)

// A runner processes the due schedules of each API key sequentially, so that one key occupies only one worker.
type runner struct {
	*Service
	workers  sync.WaitGroup
	permits  *semaphore.Weighted
	busyKeys sync.Map // has the name of each key whose schedules are being processed
}

// Run creates the jobs of due schedules until ctx ends.
func (s *Service) Run(ctx context.Context) {
	r := &runner{Service: s, permits: semaphore.NewWeighted(maxWorkerCount)}
	defer r.workers.Wait()
	for ctx.Err() == nil {
		due, nextDueAt, err := s.Store.ListDueSchedules(ctx, time.Now())
		if err != nil {
			s.delayAfterError(ctx, err)
			continue
		}
		r.startWorkers(ctx, due)
		s.waitUntilDue(ctx, nextDueAt)
	}
}

func (s *Service) wakeRunner() {
	workerpool.SendSignal(s.wakeup)
}

// waitUntilDue returns at dueAt, unless that is zero, or when the stored schedules may have changed.
func (s *Service) waitUntilDue(ctx context.Context, dueAt time.Time) {
	for dueAt.IsZero() || time.Now().Before(dueAt) {
		delay := clockCheckInterval
		if s.IsShared {
			delay = pollInterval
		}
		if !dueAt.IsZero() {
			delay = min(delay, time.Until(dueAt))
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wakeup:
			return
		case <-time.After(delay):
		}
		if s.IsShared {
			return
		}
	}
}

func (s *Service) delayAfterError(ctx context.Context, err error) {
	if ctx.Err() == nil {
		s.Log.Error("cannot process schedules", "error", err)
		timeutil.Sleep(ctx, errorDelay)
	}
}

func (r *runner) startWorkers(ctx context.Context, due []DueSchedule) {
	namesByKey := map[string][]string{}
	for _, schedule := range due {
		namesByKey[schedule.KeyName] = append(namesByKey[schedule.KeyName], schedule.Name)
	}
	for keyName, names := range namesByKey {
		_, isBusy := r.busyKeys.LoadOrStore(keyName, true)
		if isBusy {
			continue
		}
		r.workers.Go(func() {
			r.processSchedules(ctx, names)
			r.busyKeys.Delete(keyName)
			r.wakeRunner()
		})
	}
}

func (r *runner) processSchedules(ctx context.Context, names []string) {
	var lastErr error
	for _, name := range names {
		if err := r.permits.Acquire(ctx, 1); err != nil {
			return
		}
		if err := r.processSchedule(ctx, name); err != nil {
			lastErr = err
		}
		r.permits.Release(1)
	}
	if lastErr != nil {
		r.delayAfterError(ctx, lastErr)
	}
}
