package outbox_test

import (
	"sync"
	"testing"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

func TestCancellationByDeviceIncludesACommandThatIsRequeuedMeanwhile(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	id := n.submitPersistent().ID
	unwritten := receiveWithTimeout(t, n.sent)
	n.afterListing = sync.OnceFunc(func() {
		n.isOffline.Store(true)
		unwritten.Reporter.Fail(apierror.Errorf(apierror.DeviceOffline, "the device has disconnected"))
		n.waitForState(id, record.Queued)
	})
	cancelledCount, err := n.tracker.CancelDeviceCalls(t.Context(), device, &auth.Key{Role: auth.Admin})
	if cancelledCount != 1 || err != nil {
		t.Fatalf("%d commands were cancelled, expected 1; the error is %v", cancelledCount, err)
	}
	n.waitForState(id, record.Cancelled)
}
