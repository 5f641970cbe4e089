package eventlog

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// minPruneInterval applies while entries are appended. The log exceeds Settings.MaxStored by what arrives meanwhile.
	minPruneInterval = time.Second
	// maxPruneInterval applies while this node appends none.
	maxPruneInterval = time.Minute
)

func (l *Log) runPruner(ctx context.Context) {
	hasFailed := false
	for timeutil.Sleep(ctx, minPruneInterval) {
		err := l.pruneEntries(ctx)
		if err != nil && !hasFailed && ctx.Err() == nil {
			l.logger.Warn("cannot delete old entries of the event log", "error", err)
		}
		hasFailed = err != nil
		if hasFailed {
			continue
		}
		select {
		case <-l.pruneRequests:
		case <-time.After(min(l.settings.Keep, maxPruneInterval)):
		case <-ctx.Done():
		}
	}
}

func (l *Log) pruneEntries(ctx context.Context) error {
	for hasPruned := true; hasPruned; {
		var err error
		hasPruned, err = l.store.PruneEvents(ctx, time.Now().Add(-l.settings.Keep), l.settings.MaxStored)
		if err != nil {
			return err
		}
	}
	bounds, err := l.store.ReadEventBounds(ctx)
	if err == nil {
		l.storedBytes.Store(bounds.Size)
	}
	return err
}
