package rpc

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The timeout and wait of a call that sets neither.
const (
	defaultTimeout = 10 * time.Second
	defaultWait    = 5 * time.Second
)

// A fixture is a Service with fake dependencies. It has the online devices lamp, pump and fan, and plug, whose replies
// carry no id.
type fixture struct {
	*Service
	t             *testing.T
	transport     *fakeTransport
	areKeysShared atomic.Bool

	mu    sync.Mutex
	calls []*testCall
}

const plugPause = 2 * time.Second

// runScenario runs test on a fake clock. It then lets every deadline pass, and asserts that each call completed once
// and leaked nothing.
func runScenario(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, transport: newFakeTransport()}
		f.Service = New(Options{
			Directory: f.transport,
			Links:     f.transport,
			TwoWay:    &limit.Semaphore{},
			OneWay:    &limit.Semaphore{},
			Limits:    DefaultLimits(),

			HasSeveralKeys: f.areKeysShared.Load,
		})
		test(f)
		synctest.Sleep(time.Hour)
		f.assertNoLeaks()
	})
}

func (f *fixture) assertNoLeaks() {
	f.t.Helper()
	for _, c := range f.calls {
		if n := len(c.getResults()); n != 1 {
			f.t.Errorf("call %s ended %d times", c.request.ID, n)
		}
	}
	f.assertStatus(Status{})
	if n := f.twoWay.Usage().Waiting + f.oneWay.Usage().Waiting; n != 0 {
		f.t.Errorf("%d entries remain in the pools' queues", n)
	}
	f.Service.mu.Lock()
	defer f.Service.mu.Unlock()
	if len(f.queues) != 0 || len(f.usageByKey) != 0 {
		f.t.Errorf("leaked: queues %v, keys %v", f.queues, f.usageByKey)
	}
}

func (f *fixture) updateLimits(change func(*Limits)) {
	limits := *f.limits.Load()
	change(&limits)
	f.SetLimits(limits)
}

func (f *fixture) connect(device string) {
	f.transport.update(func(f *fakeTransport) { delete(f.linkErrors, device) })
	f.NotifyDeviceChanged(device)
}

func (f *fixture) disconnect(device string) {
	f.transport.update(func(f *fakeTransport) {
		f.linkErrors[device] = apierror.Errorf(apierror.DeviceOffline, "%s is offline", device)
	})
	f.NotifyDeviceChanged(device)
}

// assertDispatched asserts the ids of all commands passed to the transport so far, in order.
func (f *fixture) assertDispatched(ids string) {
	f.t.Helper()
	synctest.Wait()
	var actual []string
	for _, command := range f.transport.commands() {
		actual = append(actual, command.ID)
	}
	if !slices.Equal(actual, strings.Fields(ids)) {
		f.t.Fatalf("the transport got %v, expected [%s]", actual, ids)
	}
}

func (f *fixture) assertStatus(expected Status) {
	f.t.Helper()
	synctest.Wait()
	if actual := f.Status(); actual != expected {
		f.t.Errorf("status is %+v, expected %+v", actual, expected)
	}
}

type requestOption func(*Request)

func withOneWay(request *Request)            { request.OneWay = true }
func withWaitForLimits(request *Request)     { request.WaitForLimits = true }
func withKeySlot(request *Request)           { request.HasKeySlot = true }
func withWaitForDevice(request *Request)     { request.WaitForDevice = true }
func withWait(d time.Duration) requestOption { return func(request *Request) { request.Wait = d } }
func withTimeout(d time.Duration) requestOption {
	return func(request *Request) { request.Timeout = d }
}
func withWeight(n int) requestOption  { return func(request *Request) { request.Weight = n } }
func withKey(key Quota) requestOption { return func(request *Request) { request.Key = key } }

// withSize sets the bytes that a call counts for, which are otherwise 1.
func withSize(n int) requestOption {
	return func(f *Request) { f.Params = make([]byte, n-len(f.Method)) }
}

func newRequest(device, id string, options ...requestOption) *Request {
	request := &Request{ID: id, Device: device, Method: "m", Timeout: defaultTimeout, Wait: defaultWait, Weight: 1}
	for _, apply := range options {
		apply(request)
	}
	return request
}

func (f *fixture) startCall(device, id string, options ...requestOption) *testCall {
	return f.startWithCallback(newRequest(device, id, options...), func() {})
}

// startWithCallback runs callback inside the call's done callback.
func (f *fixture) startWithCallback(request *Request, callback func()) *testCall {
	c := &testCall{fixture: f, request: request}
	f.mu.Lock()
	f.calls = append(f.calls, c)
	f.mu.Unlock()
	c.Handle = f.Start(request, func(result *Result) {
		f.mu.Lock()
		c.results = append(c.results, result)
		f.mu.Unlock()
		callback()
	})
	return c
}

// A testCall acts as both the caller and the device of one call.
type testCall struct {
	Handle
	fixture *fixture
	request *Request
	results []*Result // guarded by fixture.mu
}

func (c *testCall) getResults() []*Result {
	c.fixture.mu.Lock()
	defer c.fixture.mu.Unlock()
	return slices.Clone(c.results)
}

func (c *testCall) command() Command {
	c.fixture.t.Helper()
	synctest.Wait()
	for _, command := range c.fixture.transport.commands() {
		if command.Request == c.request {
			return command
		}
	}
	c.fixture.t.Fatalf("call %s was not passed to the transport", c.request.ID)
	return Command{}
}

// beginWrite begins to write the command, as a transport would.
func (c *testCall) beginWrite() *testCall {
	c.fixture.t.Helper()
	if !c.command().Reporter.TryBeginWrite() {
		c.fixture.t.Fatalf("call %s may not be written", c.request.ID)
	}
	return c
}

func (c *testCall) sendReply(body string) bool {
	c.fixture.t.Helper()
	return c.fixture.HandleReply(c.request.Device, c.command().CorrelationID, Reply{Body: []byte(body)})
}

// complete writes the command and replies to it.
func (c *testCall) complete() {
	c.fixture.t.Helper()
	c.beginWrite().sendReply("done")
	c.assertReply("done")
}

func (c *testCall) assertOpen() {
	c.fixture.t.Helper()
	synctest.Wait()
	if results := c.getResults(); len(results) > 0 {
		c.fixture.t.Fatalf("call %s has ended: %+v", c.request.ID, *results[0])
	}
}

func (c *testCall) result() *Result {
	c.fixture.t.Helper()
	synctest.Wait()
	results := c.getResults()
	if len(results) != 1 {
		c.fixture.t.Fatalf("call %s ended %d times", c.request.ID, len(results))
	}
	return results[0]
}

const success apierror.Code = ""

func getErrorCode(result *Result) apierror.Code {
	if result.Err == nil {
		return success
	}
	return result.Err.Code
}

func (c *testCall) assertResult(code apierror.Code, delivery Delivery) *Result {
	c.fixture.t.Helper()
	result := c.result()
	if getErrorCode(result) != code || result.Delivery != delivery {
		c.fixture.t.Fatalf("call %s ended as %q (%v), %s; expected %q, %s", c.request.ID, getErrorCode(result), result.Err,
			result.Delivery, code, delivery)
	}
	return result
}

func (c *testCall) assertReply(body string) {
	c.fixture.t.Helper()
	if actual := c.assertResult(success, Acknowledged).Body; string(actual) != body {
		c.fixture.t.Errorf("call %s got the reply %q, expected %q", c.request.ID, actual, body)
	}
}

func (c *testCall) assertRejected(code apierror.Code, fragment string) *Result {
	c.fixture.t.Helper()
	result := c.assertResult(code, NotSent)
	if !strings.Contains(result.Err.Detail, fragment) {
		c.fixture.t.Errorf("call %s: %q does not contain %q", c.request.ID, result.Err.Detail, fragment)
	}
	return result
}

func (c *testCall) assertBusy(code apierror.Code, fragment string, usage limit.Usage) {
	c.fixture.t.Helper()
	if actual := c.assertRejected(code, fragment).Err.Usage; actual == nil || *actual != usage {
		c.fixture.t.Errorf("call %s reports the usage %+v, expected %+v", c.request.ID, actual, usage)
	}
}
