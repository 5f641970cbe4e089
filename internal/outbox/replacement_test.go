package outbox_test

import (
	"testing"

	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func TestRecordedAttemptIsReplacedWhileItsCommandIsUnwritten(t *testing.T) {
	n := newSQLiteNode(t)
	options := record.DeliveryOptions{Persistent: true, Retries: 3, Queue: &record.QueueOptions{ReplaceKey: "target"}}
	stale := receiveWithTimeout(t, n.submit("stale", options))
	unwritten := receiveWithTimeout(t, n.sent)
	n.waitForState(stale.ID, record.Running)

	newest := receiveWithTimeout(t, n.submit("newest", options))
	replaced := n.waitForState(stale.ID, record.Cancelled)
	if replaced.GetReplacedBy() != newest.ID || replaced.Delivery != rpc.NotSent || replaced.Attempts != 0 {
		t.Errorf("got replacedBy %q, delivery %s and %d attempts, expected %s, not_sent and 0",
			replaced.GetReplacedBy(), replaced.Delivery, replaced.Attempts, newest.ID)
	}
	if unwritten.Reporter.TryBeginWrite() {
		t.Error("the replaced command can still be written")
	}
	n.sendReply(n.receiveCommand())
	n.waitForState(newest.ID, record.Succeeded)
}
