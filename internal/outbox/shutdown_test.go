package outbox_test

import (
	"sync"
	"testing"

	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func TestStoppedNodeReplaysResultsAndStoresNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, pgtest.Start(t).URL())
	first := n.submit("on", record.DeliveryOptions{IdempotencyKey: "used"})
	n.sendReply(n.receiveCommand())
	receiveWithTimeout(t, first)
	n.shutDown()

	result := receiveWithTimeout(t, n.submit("on", record.DeliveryOptions{IdempotencyKey: "used"}))
	if !result.Replayed || string(result.Body) != "done" {
		t.Errorf("the repeat got %+v", result.Record)
	}
	for _, persistent := range []bool{false, true} {
		key := rpc.NewID()
		options := record.DeliveryOptions{IdempotencyKey: key, Persistent: persistent}
		result := receiveWithTimeout(t, n.submit("on", options))
		if result.Err != rpc.ErrShuttingDown || result.Delivery != rpc.NotSent {
			t.Errorf("persistent %t: a new key got %+v", persistent, result.Record)
		}
		if stored, err := n.store.FindCallByKey(t.Context(), "", key); stored != nil || err != nil {
			t.Errorf("persistent %t: the store has %+v, %v", persistent, stored, err)
		}
	}
}

func TestNewKeysAreRejectedDuringShutdown(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	for range 5 {
		n := newNode(t, url)
		n.isOffline.Store(true)
		waiting := n.submit("on", record.DeliveryOptions{IdempotencyKey: rpc.NewID()})
		var shuttingDown sync.WaitGroup
		shuttingDown.Go(n.shutDown)
		for range 10 {
			result := receiveWithTimeout(t, n.submit("on", record.DeliveryOptions{IdempotencyKey: rpc.NewID()}))
			if result.Err != rpc.ErrShuttingDown || result.Delivery != rpc.NotSent {
				t.Errorf("got %+v", result.Record)
			}
		}
		shuttingDown.Wait()
		receiveWithTimeout(t, waiting)
	}
}
