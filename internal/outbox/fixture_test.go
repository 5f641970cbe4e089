package outbox_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/idempotency"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	device      = "lamp"
	testTimeout = 15 * time.Second
)

// A node is the deduplicator, outbox, tracker and rpc.Service on a real database. It fakes the device and the cluster.
type node struct {
	t            *testing.T
	store        *store.Store
	service      *rpc.Service
	tracker      *record.Tracker
	outbox       *outbox.Outbox
	deduplicator *idempotency.Deduplicator

	timeout                            time.Duration // of each request
	key                                rpc.Quota     // of each request
	since                              time.Time
	sent                               chan rpc.Command
	isOffline, isRemoteOwner, isLeader atomic.Bool
	ownershipCount, acquireCount       atomic.Int64
	reconnectCount                     atomic.Int64
	afterListing                       func() // called after each ListCallSummaries of the tracker
}

// An observedStore calls node.afterListing.
type observedStore struct {
	*store.Store
	node *node
}

func (s observedStore) ListCallSummaries(
	ctx context.Context, query record.SummaryQuery, maxCount int,
) ([]record.Summary, error) {
	defer s.node.afterListing()
	return s.Store.ListCallSummaries(ctx, query, maxCount)
}

func newNode(t *testing.T, url string) *node {
	t.Helper()
	s, err := store.OpenPostgres(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	return newNodeWithStore(t, s)
}

func newSQLiteNode(t *testing.T) *node {
	t.Helper()
	s, err := store.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return newNodeWithStore(t, s)
}

func newNodeWithStore(t *testing.T, s *store.Store) *node {
	n := &node{t: t, store: s, since: time.Now(), timeout: time.Minute, sent: make(chan rpc.Command, 100)}
	n.afterListing = func() {}
	n.service = rpc.New(rpc.Options{
		Directory: n, Links: n, TwoWay: &limit.Semaphore{}, OneWay: &limit.Semaphore{}, Limits: rpc.DefaultLimits(),
	})
	n.tracker = record.NewTracker(record.DefaultSettings(), n.service, observedStore{s, n}, rpc.NewID())
	settings := outbox.DefaultSettings()
	settings.ReplyGrace = time.Millisecond
	n.outbox = outbox.New(outbox.Options{
		Settings: settings, Store: s, Tracker: n.tracker, Service: n.service, Devices: n, Cluster: n,
		Authorize: func(_, _ string) (rpc.Quota, rpc.Authorization) {
			key := &auth.Key{Role: auth.Admin}
			key.Activate("", nil)
			return n.key, key.Authorization()
		},
		Log: slog.New(slog.DiscardHandler),
	})
	n.outbox.Start()
	n.deduplicator = idempotency.New(n.tracker, n.outbox, n.service, s)
	t.Cleanup(func() {
		n.shutDown()
		err := s.Close()
		if err != nil || n.ownershipCount.Load() != 0 || len(n.sent) > 0 {
			t.Errorf("%d ownerships and %d unexpected commands remain; Close returned %v",
				n.ownershipCount.Load(), len(n.sent), err)
		}
	})
	return n
}

// shutDown leaves the store open, as a gateway does while it still receives requests from other nodes.
func (n *node) shutDown() {
	canceled, cancel := context.WithCancel(context.Background())
	cancel()
	n.service.Drain(canceled)
	n.outbox.Close()
	n.deduplicator.Close()
}

func (n *node) LookupDevice(id string) (rpc.Device, error) { return rpc.Device{ID: id}, nil }
func (n *node) Check(*rpc.Request) error                   { return nil }
func (n *node) IsRouted(string) bool                       { return true }

func (n *node) NewCorrelationID(request *rpc.Request) (string, error) { return request.ID, nil }
func (n *node) IsLeader() bool                                        { return n.isLeader.Load() }
func (n *node) HasLeft(id string) bool                                { return id != n.tracker.Node() }

func (n *node) Since() time.Time { return n.since.Add(time.Duration(n.reconnectCount.Load())) }

func (n *node) Link(rpc.Device) (rpc.Link, error) {
	if n.isOffline.Load() {
		return nil, apierror.Errorf(apierror.DeviceOffline, "the device is offline")
	}
	return n, nil
}

func (n *node) Send(command rpc.Command) error {
	n.sent <- command
	return nil
}

func (n *node) AcquireOwnership(string) (release func(), isOwner bool, err error) {
	defer n.acquireCount.Add(1)
	if n.isRemoteOwner.Load() {
		return nil, false, nil
	}
	n.ownershipCount.Add(1)
	return func() { n.ownershipCount.Add(-1) }, true, nil
}

func (n *node) submit(method string, options record.DeliveryOptions) <-chan record.CallResult {
	result, _ := n.submitCancelable(method, options)
	return result
}

func (n *node) submitCancelable(
	method string, options record.DeliveryOptions,
) (<-chan record.CallResult, rpc.Canceler) {
	result := make(chan record.CallResult, 1)
	request := &record.CallRequest{
		ID: rpc.NewID(), Device: device, Method: method, Timeout: n.timeout, Wait: n.timeout, Weight: 1,
		WaitForDevice: true, Key: n.key, DeliveryOptions: options,
	}
	return result, n.deduplicator.Submit(request, func(r record.CallResult) { result <- r })
}

// assertFailure also checks that no command has been sent.
func (n *node) assertFailure(results <-chan record.CallResult, code apierror.Code, delivery rpc.Delivery) {
	n.t.Helper()
	result := receiveWithTimeout(n.t, results)
	if result.Err == nil || result.Err.Code != code || result.Delivery != delivery || len(n.sent) > 0 {
		n.t.Errorf("got %+v with delivery %s and %d commands, expected %s with %s and none",
			result.Err, result.Delivery, len(n.sent), code, delivery)
	}
}

func (n *node) waitForWaitingCount(expected int) {
	n.t.Helper()
	waitUntil(n.t, fmt.Sprint(expected, " calls are waiting"), func() bool {
		return n.service.Status().Waiting == expected
	})
}

func (n *node) submitPersistent() record.CallResult {
	return receiveWithTimeout(n.t, n.submit("on", record.DeliveryOptions{Persistent: true}))
}

func (n *node) connect() {
	n.isOffline.Store(false)
	n.service.NotifyDeviceChanged(device)
	n.outbox.NotifyDeviceChanged(device)
}

func (n *node) receiveCommand() rpc.Command {
	n.t.Helper()
	command := receiveWithTimeout(n.t, n.sent)
	command.Reporter.TryBeginWrite()
	command.Reporter.Delivered(rpc.Sent)
	return command
}

func (n *node) sendReply(command rpc.Command) {
	n.service.HandleReply(device, command.CorrelationID, rpc.Reply{Body: []byte("done")})
}

func (n *node) waitForState(id string, state record.State) (r *record.Record) {
	n.t.Helper()
	waitUntil(n.t, "the call is "+string(state), func() bool {
		r, _ = n.store.Call(n.t.Context(), id)
		return r != nil && r.State == state
	})
	return r
}

func receiveWithTimeout[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(testTimeout):
		t.Fatalf("timed out waiting for a %T", value)
	}
	return value
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}
