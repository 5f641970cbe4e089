package record

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/rpc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fakeTransport reports every device as online, and holds the commands that it is given.
type fakeTransport struct {
	Store // which holds no calls

	mu       sync.Mutex
	commands map[string]rpc.Command
}

func (f *fakeTransport) LookupDevice(id string) (rpc.Device, error) {
	return rpc.Device{ID: id, MaxInFlight: 1000}, nil
}
func (f *fakeTransport) Link(rpc.Device) (rpc.Link, error) { return f, nil }
func (f *fakeTransport) Since() time.Time                  { return time.Time{} }
func (f *fakeTransport) NewCorrelationID(request *rpc.Request) (string, error) {
	return request.ID, nil
}
func (f *fakeTransport) HasCalls() bool { return false }

func (f *fakeTransport) OnDeviceDeletion(func(*Record) bool, func(*Record)) {}

func (f *fakeTransport) Send(command rpc.Command) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.commands[command.ID] = command
	return nil
}

// beginWrite starts the write of a command, as a transport would.
func (f *fakeTransport) beginWrite(id string) rpc.DeliveryReporter {
	f.mu.Lock()
	defer f.mu.Unlock()
	reporter := f.commands[id].Reporter
	delete(f.commands, id)
	reporter.TryBeginWrite()
	return reporter
}

func newTestTracker(settings Settings) (*Tracker, *fakeTransport) {
	f := &fakeTransport{commands: map[string]rpc.Command{}}
	service := rpc.New(rpc.Options{
		Directory: f, Links: f, TwoWay: &limit.Semaphore{}, OneWay: &limit.Semaphore{}, Limits: rpc.DefaultLimits(),
	})
	return NewTracker(settings, service, f, "node"), f
}

func newCallRequest() *CallRequest {
	return &CallRequest{ID: rpc.NewID(), Device: "lamp", Method: "m", Timeout: time.Minute, Weight: 1}
}

func TestTrackerRespectsCacheBoundsAndListsEachCachedCall(t *testing.T) {
	admin := &auth.Key{Role: auth.Admin}
	rapid.Check(t, func(t *rapid.T) {
		settings := Settings{
			Count: rapid.IntRange(0, 8).Draw(t, "count"),
			Bytes: rapid.IntRange(0, 20_000).Draw(t, "bytes"),
		}
		tracker, transport := newTestTracker(settings)
		replies := map[string]string{} // the first that each call got
		var ids []string
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			if len(ids) == 0 || rapid.Bool().Draw(t, "new call") {
				request := newCallRequest()
				request.Key.Name = rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "key")
				tracker.Submit(request, func(CallResult) {})
				ids = append(ids, request.ID)
				reporter := transport.beginWrite(request.ID)
				if rapid.Bool().Draw(t, "fails") {
					reporter.Fail(apierror.Errorf(apierror.Timeout, "no reply"))
					continue
				}
			}
			id := ids[len(ids)-1-rapid.IntRange(0, len(ids)-1).Draw(t, "replied")]
			body := fmt.Sprintf("%*d", rapid.IntRange(0, 3000).Draw(t, "size"), len(replies))
			if _, replied := replies[id]; !replied {
				replies[id] = body
			}
			reply := rpc.Reply{Body: []byte(body)}
			isMatched := tracker.service.HandleReply("lamp", id, reply)
			if !isMatched {
				tracker.HandleLateReply("lamp", id, reply, func() {})
			}
		}
		canceled, cancel := context.WithCancel(context.Background())
		cancel()
		tracker.service.Drain(canceled)

		listed := map[string]bool{}
		size := 0
		for query, hasMore := (Query{}), true; hasMore; {
			page, _ := tracker.List(context.Background(), query, 3, admin)
			query.After = page.Next
			hasMore = page.Next != Cursor{}
			for _, r := range page.Records {
				if listed[r.ID] || (r.State == Succeeded && string(r.Body) != replies[r.ID]) {
					t.Fatalf("call %s is listed twice, or with a reply that was not its first", r.ID)
				}
				listed[r.ID] = true
				size += r.Size()
			}
		}
		if len(listed) != len(tracker.completed) || len(listed) > 2*settings.Count || size > settings.Bytes ||
			len(tracker.open) > 0 || len(tracker.awaitingReply) > len(listed) {
			t.Fatalf("listed %d of %d calls, in %d bytes; %d are open and %d await a reply",
				len(listed), len(tracker.completed), size, len(tracker.open), len(tracker.awaitingReply))
		}
	})
}

// BenchmarkRecords measures the overhead of record keeping per call.
func BenchmarkRecords(b *testing.B) {
	tracker, transport := newTestTracker(DefaultSettings())
	for name, submit := range map[string]func(*CallRequest){
		"without": func(request *CallRequest) { tracker.service.Start(&request.Request, func(*rpc.Result) {}) },
		"with":    func(request *CallRequest) { tracker.Submit(request, func(CallResult) {}) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				request := newCallRequest()
				submit(request)
				transport.beginWrite(request.ID)
				tracker.service.HandleReply("lamp", request.ID, rpc.Reply{Body: make([]byte, 100)})
			}
		})
	}
}

// A device's deletion ends the stored row of a call with an idempotency key first, and then the call in memory.
func TestDeviceDeletionNotifiesListenersOncePerCall(t *testing.T) {
	tracker, transport := newTestTracker(DefaultSettings())
	notificationCount := 0
	tracker.OnFinal(func(*Record) { notificationCount++ })
	request := newCallRequest()
	done := make(chan struct{})
	tracker.Submit(request, func(CallResult) { close(done) })
	transport.beginWrite(request.ID)

	stored := tracker.FindLocal(request.ID)
	deleteDevice{time.Now()}.apply(stored)
	tracker.NotifyCompleted(stored)
	tracker.FailDeviceCalls(request.Device)
	<-done
	if notificationCount != 1 {
		t.Errorf("the listener was called %d times, expected once", notificationCount)
	}
}

// fakePeers is a cluster in which one other node has remoteCall.
type fakePeers struct {
	noPeers
	remoteCall *Record
}

func (p fakePeers) FindLocal(id string) (*Record, error) {
	if id == p.remoteCall.ID {
		return p.remoteCall, nil
	}
	return nil, nil
}

func TestDeviceDeletionLeavesNotificationToTheNodeThatRunsTheCall(t *testing.T) {
	tracker, _ := newTestTracker(DefaultSettings())
	remote := New(&newCallRequest().Request, time.Now())
	orphaned := New(&newCallRequest().Request, time.Now())
	tracker.SetPeers(fakePeers{remoteCall: remote})
	var notified []*Record
	tracker.OnFinal(func(r *Record) { notified = append(notified, r) })
	tracker.notifyDeviceDeleted(remote)
	tracker.notifyDeviceDeleted(orphaned)
	if len(notified) != 1 || notified[0] != orphaned {
		t.Errorf("the listener got %v, expected only the call that no node runs", notified)
	}
}
