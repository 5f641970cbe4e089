package outbox_test

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func TestChangeOfManyDevicesStartsNoGoroutineForEach(t *testing.T) {
	n := newSQLiteNode(t)
	n.isOffline.Store(true)
	id := n.submitPersistent().ID
	goroutineCount := runtime.NumGoroutine()
	for index := range 100_000 {
		n.outbox.NotifyDeviceChanged(strconv.Itoa(index))
	}
	// Each query starts goroutines that may not have been scheduled to exit yet.
	if addedCount := runtime.NumGoroutine() - goroutineCount; addedCount > 10_000 {
		t.Errorf("%d goroutines were started", addedCount)
	}
	n.connect() // while the queue of lookups is full
	n.sendReply(n.receiveCommand())
	n.waitForState(id, record.Succeeded)
}

func TestBacklogQueuesForItsKeysSlot(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	n.key = rpc.Quota{Name: "app", MaxInFlight: 1}
	var ids []string
	for range 5 {
		ids = append(ids, n.submitPersistent().ID)
	}
	for index, id := range ids {
		command := n.receiveCommand()
		if command.ID != id {
			t.Fatalf("the device received %s, expected %s", command.ID, id)
		}
		waitUntil(t, "the next command is queued for the slot", func() bool {
			rejection := receiveWithTimeout(t, n.submit("probe", record.DeliveryOptions{})).Err
			return rejection.Usage.Waiting == 1 || index == len(ids)-1
		})
		n.sendReply(command)
	}
}
