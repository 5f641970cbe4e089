// Package thingsboard implements ThingsBoard's MQTT device API and gateway API as a broker.TopicHandler.
package thingsboard

import (
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/mqttbridge/topic"
)

// Options are the dependencies of a Handler.
type Options struct {
	Settings    broker.Settings
	Bridge      *mqttbridge.Bridge
	DeviceState *devicestate.State
}

// Handler is the broker.TopicHandler for the topics under v1/devices/me, v1/gateway and v2.
type Handler struct {
	options Options
	limits  limitCache
}

var _ broker.TopicHandler = (*Handler)(nil)

// NewHandler returns a Handler. Call it before options.Bridge.Devices is in use.
func NewHandler(options Options) *Handler {
	h := &Handler{options: options, limits: limitCache{reachedAt: map[string]time.Time{}}}
	options.Bridge.Devices.OnChange(h.limits.handleDeviceChange)
	return h
}

// OwnsTopic implements broker.TopicHandler.
func (h *Handler) OwnsTopic(_ *registry.Device, topicOrFilter string) bool {
	return profile.IsThingsBoardTopic(topicOrFilter)
}

// HandlePublish implements broker.TopicHandler.
func (h *Handler) HandlePublish(conn broker.Connection, m *broker.Message) (broker.Task, *broker.ReasonError) {
	for _, p := range profile.ThingsBoardVariants {
		if p.IsReply("", m.Topic) {
			conn.DeliverReply(p, m)
			return broker.Task{}, nil
		}
	}
	if topic.HasPrefix(m.Topic, gatewayPrefix) {
		return h.handleGatewayPublish(conn, m)
	}
	return broker.Task{Run: func() *broker.ReasonError { return h.handleDevicePublish(conn, m) }}, nil
}

// AuthorizeFilter implements broker.TopicHandler. It also accepts filters that never receive a message, because some
// firmware disconnects after one rejection.
func (h *Handler) AuthorizeFilter(conn broker.Connection, filter string) *broker.ReasonError {
	switch {
	case isProtobufTopic(filter):
		h.recordUnsupported(conn, filter, ProtobufUnsupported)
		return broker.NewReasonError(packets.ErrTopicFilterInvalid, ProtobufUnsupported)
	case filter == gatewayPrefix+"/attributes" || h.FindReportName(filter) == "attributes":
		h.recordUnsupported(conn, filter, AttributesUnsupported)
	case topic.HasPrefix(filter, "v2/fw") || topic.HasPrefix(filter, "v2/sw"):
		h.recordUnsupported(conn, filter, TopicUnsupported)
	}
	return nil
}

// SelectProfile implements broker.TopicHandler.
func (h *Handler) SelectProfile(filter string) *profile.Profile {
	for _, p := range profile.ThingsBoardVariants {
		if p.MatchesRequestFilter("", filter) {
			return p
		}
	}
	return nil
}

// FindReportName implements broker.TopicHandler.
func (h *Handler) FindReportName(topicName string) string {
	switch topicName {
	case "v1/devices/me/telemetry", "v2/t", "v2/t/j":
		return "telemetry"
	case "v1/devices/me/attributes", "v2/a", "v2/a/j":
		return "attributes"
	}
	return ""
}

func isProtobufTopic(topicOrFilter string) bool {
	return strings.HasPrefix(topicOrFilter, "v2/") && strings.Contains(topicOrFilter+"/", "/p/")
}

// recordUnsupported adds explanation to the diagnosis of conn's device.
func (h *Handler) recordUnsupported(conn broker.Connection, topicOrFilter, explanation string) {
	h.options.Bridge.Diagnostics.Add(conn.Device().ID, transport.Unsupported, topicOrFilter, explanation)
}
