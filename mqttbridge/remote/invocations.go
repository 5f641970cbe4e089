package remote

import (
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/inbound"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

const (
	// maxUnverifiedBytes bounds the calls that wait for the database to confirm that their device exists.
	maxUnverifiedBytes = 32 << 20
	// resultTTL is how long a result may wait for the broker, and in it.
	resultTTL = time.Minute
)

// handleInvocation starts the call in m if m is on an invoke topic. It does no I/O.
func (t *Transport) handleInvocation(m *inboundMessage) {
	device, err := t.bridge.PeekDevice(t.bridge.Devices.FindTopicOwner(m.Topic))
	if err != nil || device.Disabled {
		return
	}
	resultTopic := mqttbridge.FindResultTopic(device, m.Topic)
	if resultTopic == "" || t.bridge.GetProfile(device).IsRequest(device.TopicName(), m.Topic) {
		return
	}
	if cached, _ := t.bridge.Devices.Peek(device.ID); cached != nil || t.bridge.IsRouted(device.ID) {
		t.startInboundCall(device.ID, resultTopic, m)
		return
	}
	size := commandOverheadBytes + len(m.Topic) + len(m.Payload)
	isAcquired := t.invocations.unverifiedBytes.TryAcquire(size)
	if !isAcquired {
		return
	}
	t.invocations.verifiers.Add(func() {
		defer t.invocations.unverifiedBytes.Release(size)
		if err := t.bridge.VerifyDevice(device.ID, t.settings.Timeout); err == nil {
			t.startInboundCall(device.ID, resultTopic, m)
		}
	})
}

func (t *Transport) startInboundCall(device, resultTopic string, m *inboundMessage) {
	t.bridge.Trace(device, transport.In, transport.Publish, &m.Message)
	call := inbound.Call{
		Device: device, Payload: m.Payload, Size: len(m.Payload), RequestID: m.Topic, Trace: m.trace,
		Respond: func(result inbound.Result) { t.publishResult(strings.Clone(device), resultTopic, result) },
	}
	if m.qos > 0 {
		call.Repetition = inbound.MaybeRepeated
	}
	if c := t.getCurrentConnection(); c != nil && c.maxPacket > 0 {
		call.MaxResultBytes = max(1, c.maxPacket-getPacketSize(&profile.Message{Topic: resultTopic}))
	}
	t.bridge.Inbound.Start(&call)
}

func (t *Transport) getCurrentConnection() *connection {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.current
}

// publishResult drops result if there is no connection. Results may use half of broker.maxUnsent, so that they cannot
// cause commands to be rejected.
func (t *Transport) publishResult(device, resultTopic string, result inbound.Result) {
	c := t.getCurrentConnection()
	if c == nil || c.unsentBytes.Load() >= int64(t.settings.MaxUnsent/2) {
		return
	}
	reporter := &resultReporter{transport: t, device: device, resultTopic: resultTopic, isError: result.Code != ""}
	m := profile.Message{Topic: resultTopic, Payload: result.Body}
	held := heldCommand{
		device: device, message: m, deadline: time.Now().Add(resultTTL), reporter: reporter, isResult: true,
	}
	var err error
	features := append(listFeatures(&m, c.isPacketLimitKnown()), feature{resultTopics, 1})
	held.features, err = t.filterUnverified(c, features)
	if err == nil {
		err = t.submitCommand(c, held)
	}
	if err != nil {
		reporter.Fail(apierror.AsError(err))
	}
}

// A resultReporter is the rpc.DeliveryReporter of a result. It replaces one that is too large for the broker.
type resultReporter struct {
	transport           *Transport
	device, resultTopic string
	isError             bool
}

func (r *resultReporter) TryBeginWrite() bool        { return true }
func (r *resultReporter) Delivered(rpc.Delivery)     {}
func (r *resultReporter) Reject(err *apierror.Error) { r.Fail(err) }

func (r *resultReporter) Fail(err *apierror.Error) {
	r.transport.log.Debug("a result was not published", "device", r.device, "error", err)
	if err.Code == apierror.TooLarge && !r.isError {
		r.transport.publishResult(r.device, r.resultTopic, inbound.NewErrorResult(apierror.HandlerError))
	}
}

// WaitForSendQueue gives the connection up to a second to write its queued messages.
func (t *Transport) WaitForSendQueue() {
	const pollInterval = 5 * time.Millisecond
	c := t.getCurrentConnection()
	deadline := time.Now().Add(time.Second)
	for c != nil && c.unsentBytes.Load() > 0 && time.Now().Before(deadline) {
		time.Sleep(pollInterval)
	}
}
