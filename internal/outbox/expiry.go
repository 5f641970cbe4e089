package outbox

import (
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/record"
)

const (
	// expiryInterval is how late a record may show that its command has expired. No command is sent late.
	expiryInterval      = 250 * time.Millisecond
	orphanCheckInterval = 2 * time.Second
)

// runExpiryLoop expires open calls and deletes final ones when their DueAt has passed.
func (o *Outbox) runExpiryLoop() {
	for delay := expiryInterval; timeutil.Sleep(o.ctx, delay); {
		startedAt := time.Now()
		hadDueCalls, err := o.processDueCalls(startedAt)
		o.logFailure(err)
		switch {
		case err != nil:
			delay = maxRetryDelay
			o.waitForStore()
		case hadDueCalls:
			delay = time.Since(startedAt) // a backlog gets at most half of the writer's time
		default:
			delay = expiryInterval
		}
	}
}

// waitForStore returns once the database responds. The delay that follows lets every node store the results of its
// attempts, before they would expire as interrupted.
func (o *Outbox) waitForStore() {
	o.retryUntilClosed(func() error {
		_, err := o.Store.ListSenderNodes(o.ctx)
		return err
	})
}

// runOrphanLoop expires the attempts of nodes that have stopped, including this node's previous run.
func (o *Outbox) runOrphanLoop() {
	for {
		if o.Store.HasCalls() && o.Cluster.IsLeader() {
			o.logFailure(o.expireOrphanedAttempts())
		}
		if !timeutil.Sleep(o.ctx, orphanCheckInterval) {
			return
		}
	}
}

// expireOrphanedAttempts makes the attempts of nodes that have left expire after Settings.ReplyGrace.
func (o *Outbox) expireOrphanedAttempts() error {
	nodes, err := o.Store.ListSenderNodes(o.ctx)
	for _, node := range nodes {
		if err == nil && o.Cluster.HasLeft(node) {
			err = o.Store.ShortenDeadlines(node, time.Now().Add(o.ReplyGrace))
		}
	}
	return err
}

func (o *Outbox) processDueCalls(now time.Time) (hadDueCalls bool, err error) {
	if !o.Store.HasCalls() || !o.Cluster.IsLeader() {
		return false, nil
	}
	open, final, err := o.Store.ListDueCalls(o.ctx, now)
	if err == nil && len(final) > 0 {
		err = o.Store.DeleteCalls(final, now)
	}
	if err != nil {
		return false, err
	}
	return len(open)+len(final) > 0, o.Tracker.ApplyAll(open, record.Expire{At: now})
}
