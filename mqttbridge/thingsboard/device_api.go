package thingsboard

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/inbound"
	"github.com/twoway/twoway/mqttbridge/broker"
)

// An endpoint is a pair of topic prefixes for a device's requests to the server. A request id follows each.
type endpoint struct {
	requestPrefix, responsePrefix string
	isRPC                         bool // false for attribute requests
}

var endpoints = []endpoint{
	{"v1/devices/me/rpc/request/", "v1/devices/me/rpc/response/", true},
	{"v2/r/req/", "v2/r/res/", true},
	{"v2/r/req/j/", "v2/r/res/j/", true},
	{"v1/devices/me/attributes/request/", "v1/devices/me/attributes/response/", false},
	{"v2/a/req/", "v2/a/res/", false},
	{"v2/a/req/j/", "v2/a/res/j/", false},
}

// handleDevicePublish handles a message of the device API that is not a reply. As in ThingsBoard, a response needs no
// subscription.
func (h *Handler) handleDevicePublish(conn broker.Connection, m *broker.Message) *broker.ReasonError {
	if reportName := h.FindReportName(m.Topic); reportName != "" {
		return conn.RepublishAsReport(reportName, m)
	}
	for _, e := range endpoints {
		if requestID, found := strings.CutPrefix(m.Topic, e.requestPrefix); found && !strings.Contains(requestID, "/") {
			h.handleRequest(conn, e, e.responsePrefix+requestID, m)
			return nil
		}
	}
	if isProtobufTopic(m.Topic) {
		h.recordUnsupported(conn, m.Topic, ProtobufUnsupported)
	} else {
		h.recordUnsupported(conn, m.Topic, TopicUnsupported)
	}
	return nil
}

func (h *Handler) handleRequest(conn broker.Connection, e endpoint, responseTopic string, m *broker.Message) {
	switch {
	case !e.isRPC:
		h.recordUnsupported(conn, e.requestPrefix+"+", AttributesUnsupported)
		conn.SendMessage(responseTopic, []byte("{}"))
	case gjson.GetBytes(m.Payload, "method").Str == "getSessionLimits":
		conn.SendMessage(responseTopic, h.encodeSessionLimits(conn.Device().Gateway))
	default:
		conn.StartInboundCall(m, func(result inbound.Result) {
			if result.Code == apierror.NoHandler {
				h.recordUnsupported(conn, e.requestPrefix+"+", ClientRPCUnsupported)
			}
			conn.SendMessage(responseTopic, result.Body)
		})
	}
}

// encodeSessionLimits returns the response that ThingsBoard's gateway software awaits before it considers itself
// connected.
func (h *Handler) encodeSessionLimits(isGateway bool) []byte {
	const unlimited = `{"messages":null,"telemetryMessages":null,"telemetryDataPoints":null}`
	limits := fmt.Appendf(nil, `{"maxPayloadSize":%d,"maxInflightMessages":100,"rateLimits":%s`,
		h.options.Settings.MaxMessage, unlimited)
	if isGateway {
		limits = append(limits, `,"gatewayRateLimits":`+unlimited...)
	}
	return append(limits, '}')
}
