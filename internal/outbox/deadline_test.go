package outbox_test

import (
	"sync"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// stallWrites blocks the node's group commit until resume is called.
func (n *node) stallWrites() (resume func()) {
	id := n.submitPersistent().ID
	n.sendReply(n.receiveCommand())
	n.waitForState(id, record.Succeeded)
	stalled, resumed := make(chan struct{}), make(chan struct{})
	go n.store.ChangeCall(id, func(*record.Record) bool { //nolint:errcheck // it only blocks the group commit
		close(stalled)
		<-resumed
		return false
	})
	<-stalled
	resume = sync.OnceFunc(func() { close(resumed) })
	n.t.Cleanup(resume)
	return resume
}

func (n *node) assertOrdinaryCallSucceeds() {
	n.t.Helper()
	n.timeout = time.Minute
	results := n.submit("ordinary", record.DeliveryOptions{})
	command := n.receiveCommand()
	n.sendReply(command)
	if result := receiveWithTimeout(n.t, results); result.Err != nil || command.Method != "ordinary" {
		n.t.Errorf("got %v, and the device received %q", result.Err, command.Method)
	}
}

func TestStoredCallsEndAtTheirTimeoutOnAnUnresponsiveDatabase(t *testing.T) {
	t.Parallel()
	const queryTimeout = 5 * time.Second // the store's
	proxy := pgtest.Start(t).Proxy()
	n := newNode(t, proxy.URL())
	proxy.DropTraffic()
	defer proxy.Restore()
	startedAt := time.Now()
	n.timeout = 2 * time.Second
	first := n.submit("on", record.DeliveryOptions{IdempotencyKey: "first"})
	n.timeout = 100 * time.Millisecond
	second := n.submit("on", record.DeliveryOptions{IdempotencyKey: "second"})
	persistent := n.submit("on", record.DeliveryOptions{Persistent: true})
	n.assertOrdinaryCallSucceeds()
	n.assertFailure(second, apierror.Unavailable, rpc.Sent)
	if len(first) > 0 {
		t.Error("the second call waited for the timeout of the first")
	}
	n.assertFailure(persistent, apierror.Unavailable, rpc.NotSent)
	n.assertFailure(first, apierror.Unavailable, rpc.Sent)
	if elapsed := time.Since(startedAt); elapsed >= queryTimeout {
		t.Errorf("the calls ended after %v", elapsed)
	}
}

func TestKeyedCallAndItsRepeatEndWhileWritesAreStalled(t *testing.T) {
	t.Parallel()
	for expected, n := range map[rpc.Delivery]*node{
		rpc.Sent:    newNode(t, pgtest.Start(t).URL()), // another node may have claimed the key
		rpc.NotSent: newSQLiteNode(t),
	} {
		n.stallWrites()
		n.timeout = 500 * time.Millisecond
		for _, expected := range []rpc.Delivery{expected, rpc.Sent} {
			result := receiveWithTimeout(t, n.submit("on", record.DeliveryOptions{IdempotencyKey: "k"}))
			if result.Err == nil || result.Delivery != expected {
				t.Errorf("got %v with delivery %s, expected an error with %s", result.Err, result.Delivery, expected)
			}
		}
		n.assertOrdinaryCallSucceeds()
	}
}

func TestPersistentCommandThatTimesOutOnABusyWriterIsNeverStored(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	resume := n.stallWrites()
	n.timeout = time.Second
	expiresAt := time.Now().Add(time.Hour)
	unkeyed := n.submit("on", record.DeliveryOptions{Persistent: true, ExpiresAt: expiresAt})
	keyed := n.submit("on", record.DeliveryOptions{Persistent: true, ExpiresAt: expiresAt, IdempotencyKey: "k"})
	n.assertFailure(unkeyed, apierror.Unavailable, rpc.NotSent)
	n.assertFailure(keyed, apierror.Unavailable, rpc.NotSent)
	resume()
	n.timeout = time.Minute
	expectedID := n.submitPersistent().ID
	if command := n.receiveCommand(); command.ID != expectedID {
		t.Errorf("the device received the rejected command %s", command.ID)
	}
}
