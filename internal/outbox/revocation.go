package outbox

import (
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
)

// CancelCommandsOfDeletedKeys cancels every open command whose API key is deleted or expired. It only updates
// records: Options.Authorize keeps such a command from being sent meanwhile.
func (o *Outbox) CancelCommandsOfDeletedKeys() error {
	if !o.Store.HasCalls() {
		return nil
	}
	return o.Store.EachPageOfDeletedKeys(o.ctx, func(ids []string) error {
		return o.Tracker.ApplyAll(ids, record.Cancel{Err: record.ErrKeyDeleted, At: time.Now()})
	})
}

// NotifyKeyDeleted runs CancelCommandsOfDeletedKeys in the background.
func (o *Outbox) NotifyKeyDeleted() { workerpool.SendSignal(o.keyDeleted) }

// runRevocationLoop starts with one run, since a crash may have interrupted the last.
func (o *Outbox) runRevocationLoop() {
	o.NotifyKeyDeleted()
	for o.waitForSignal(o.keyDeleted) {
		o.retryUntilClosed(o.CancelCommandsOfDeletedKeys)
	}
}
