package azure

import (
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/mqttbridge/topic"
)

const (
	methodsPrefix = "$iothub/methods"
	twinPrefix    = "$iothub/twin"
)

var errNotMethodTopic = broker.NewReasonError(packets.ErrNotAuthorized,
	"direct methods need a device with the profile azure, which subscribes to $iothub/methods/POST/# and replies on "+
		"$iothub/methods/res/{status}/?$rid={id}")

// Handler is the broker.LoginHandler for Azure's SDKs, and the broker.TopicHandler for their twin and telemetry topics.
type Handler struct{ bridge *mqttbridge.Bridge }

var (
	_ broker.LoginHandler = (*Handler)(nil)
	_ broker.TopicHandler = (*Handler)(nil)
)

// NewHandler returns a Handler for the devices of bridge.
func NewHandler(bridge *mqttbridge.Bridge) *Handler { return &Handler{bridge} }

// OwnsTopic implements broker.TopicHandler. For a device of another profile, devices/{id}/messages/events is an
// ordinary topic. The same holds if a user's profile has replaced azure with topics that name the device.
func (h *Handler) OwnsTopic(device *registry.Device, topicOrFilter string) bool {
	if topic.HasPrefix(topicOrFilter, twinPrefix) || topic.HasPrefix(topicOrFilter, methodsPrefix) {
		return true
	}
	if device == nil || device.Profile != registry.AzureProfile {
		return false
	}
	_, isTelemetry := parseTelemetryTopic(device.ID, topicOrFilter)
	return isTelemetry && h.bridge.GetProfile(device).PerConnection
}

// HandlePublish implements broker.TopicHandler. The broker has already taken the replies to methods.
func (h *Handler) HandlePublish(conn broker.Connection, m *broker.Message) (broker.Task, *broker.ReasonError) {
	switch {
	case topic.HasPrefix(m.Topic, methodsPrefix):
		return broker.Task{}, errNotMethodTopic
	case topic.HasPrefix(m.Topic, twinPrefix):
		return broker.Task{Run: func() *broker.ReasonError { return handleTwinRequest(conn, m) }}, nil
	}
	return broker.Task{Run: func() *broker.ReasonError { return republishTelemetry(conn, m) }}, nil
}

// AuthorizeFilter implements broker.TopicHandler. The broker has already accepted a valid filter for methods.
func (h *Handler) AuthorizeFilter(conn broker.Connection, filter string) *broker.ReasonError {
	switch {
	case topic.HasPrefix(filter, methodsPrefix):
		return errNotMethodTopic
	case topic.HasPrefix(filter, twinPrefix+"/PATCH"):
		h.bridge.Diagnostics.Add(conn.Device().ID, transport.Unsupported, filter,
			"twins are not stored: a request gets an empty twin, and no desired property is ever sent")
	}
	return nil
}

// SelectProfile implements broker.TopicHandler.
func (*Handler) SelectProfile(string) *profile.Profile { return nil }

// HandleSubscriptionChange implements broker.TopicHandler.
func (*Handler) HandleSubscriptionChange(broker.Connection, broker.Subscriptions) *broker.ReasonError {
	return nil
}

// FindReportName implements broker.TopicHandler. As on a hub, a will may be telemetry.
func (*Handler) FindReportName(topicName string) string {
	if strings.HasPrefix(topicName, "$") {
		return ""
	}
	return telemetryReportName
}
