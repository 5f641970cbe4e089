package thingsboard

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/profile"
)

const (
	gatewayPrefix = "v1/gateway"
	// gatewayRPCTopic carries both the commands and the replies of sub-devices.
	gatewayRPCTopic = gatewayPrefix + "/rpc"
)

var errNotGateway = broker.NewReasonError(packets.ErrNotAuthorized,
	`only a device registered with "gateway":true may use v1/gateway`)

func newPayloadError(format string, args ...any) *broker.ReasonError {
	return broker.NewReasonError(packets.ErrPayloadFormatInvalid, format, args...)
}

// A gatewayRequest is one message of the gateway API.
type gatewayRequest struct {
	*Handler
	conn      broker.Connection
	message   *broker.Message
	body      gjson.Result
	subDevice subDeviceRef             // the body's "device" member
	lastWrite devicestate.PendingWrite // the latest change that the message has caused
}

func (h *Handler) handleGatewayPublish(conn broker.Connection, m *broker.Message) (broker.Task, *broker.ReasonError) {
	payload := profile.TrimTrailingNULs(m.Payload)
	switch {
	case !conn.Device().Gateway:
		return broker.Task{}, errNotGateway
	case m.IsTruncated() && m.Topic != gatewayRPCTopic:
		return broker.Task{}, broker.NewReasonError(packets.ErrQuotaExceeded,
			"the payload of %d bytes is over the limit of %d (mqtt.maxMessage)", m.Size, h.options.Settings.MaxMessage)
	case !m.IsTruncated() && !profile.IsJSON(payload):
		return broker.Task{}, newPayloadError("the payload is not JSON")
	}
	r := &gatewayRequest{Handler: h, conn: conn, message: m, body: gjson.ParseBytes(payload)}
	r.subDevice = newSubDeviceRef(r.body.Get("device").String())
	if m.Topic != gatewayRPCTopic {
		return r.newTask(r.dispatchAction), nil
	}
	relay, isLinked := findRelay(conn, r.subDevice)
	if !isLinked { // only storage can authorize the reply
		return r.newTask(r.connectAndDeliverReply), nil
	}
	rejection := r.deliverReply()
	if relay == selectRelay(conn) && !conn.HasPendingTasks() {
		return broker.Task{}, rejection
	}
	// A reply also connects its sub-device, which an earlier message may be about to disconnect.
	return r.newTask(func() *broker.ReasonError { return cmp.Or(r.connectSubDevice(r.subDevice), rejection) }), nil
}

// newTask returns a task that calls run, and delays the PUBACK until the changes of run are durable.
func (r *gatewayRequest) newTask(run func() *broker.ReasonError) broker.Task {
	return broker.Task{MayBlock: true, Run: func() *broker.ReasonError {
		rejection := run()
		r.lastWrite.Wait()
		return rejection
	}}
}

// dispatchAction handles any message but a reply.
func (r *gatewayRequest) dispatchAction() *broker.ReasonError {
	switch action := strings.TrimPrefix(r.message.Topic, gatewayPrefix+"/"); action {
	case "connect":
		return r.connectSubDevice(r.subDevice)
	case "disconnect":
		return r.disconnectSubDevice(r.subDevice)
	case "telemetry", "attributes":
		return r.publishReports(action)
	case "attributes/request":
		return r.handleAttributeRequest()
	}
	r.recordUnsupported(r.conn, r.message.Topic, TopicUnsupported)
	return nil
}

func (r *gatewayRequest) connectAndDeliverReply() *broker.ReasonError {
	if rejection := r.connectSubDevice(r.subDevice); rejection != nil {
		return rejection
	}
	return r.deliverReply()
}

// deliverReply requires that r.subDevice is a sub-device of the gateway.
func (r *gatewayRequest) deliverReply() *broker.ReasonError {
	correlationID := r.body.Get("id")
	data := r.body.Get("data")
	isTruncated := r.message.IsTruncated() // possibly within data
	if !correlationID.Exists() || (!data.Exists() && !isTruncated) {
		return newPayloadError(`a reply needs the members "device", "id" and "data"`)
	}
	reply := mqttbridge.InboundMessage{Topic: r.message.Topic, Payload: []byte(data.Raw), Size: len(data.Raw)}
	if isTruncated {
		reply.Size = r.message.Size
	}
	r.conn.DeliverSubDeviceReply(r.subDevice.id, profile.ThingsBoardSubDevice, correlationID.String(), &reply)
	return nil
}

// publishReports publishes the report of every sub-device in the body, also after a rejection.
func (r *gatewayRequest) publishReports(reportName string) (firstRejection *broker.ReasonError) {
	if !r.body.IsObject() {
		return newPayloadError("the payload must be an object with a member for each device")
	}
	for key, report := range r.body.ForEach {
		ref := newSubDeviceRef(key.Str)
		rejection := r.connectSubDevice(ref)
		if rejection == nil {
			rejection = r.conn.PublishReport(ref.id, reportName, []byte(report.Raw), r.message.QoS())
		}
		firstRejection = cmp.Or(firstRejection, rejection)
	}
	return firstRejection
}

func (r *gatewayRequest) handleAttributeRequest() *broker.ReasonError {
	r.recordUnsupported(r.conn, r.message.Topic, AttributesUnsupported)
	if rejection := r.connectSubDevice(r.subDevice); rejection != nil {
		return rejection
	}
	response := fmt.Appendf(nil, `{"id":%s,"device":%s}`, cmp.Or(r.body.Get("id").Raw, "null"), r.body.Get("device").Raw)
	r.conn.SendMessage(gatewayPrefix+"/attributes/response", response)
	return nil
}
