package broker

import (
	"slices"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/mqttbridge/topic"
)

// TopicHandler implements a vendor's device API. The topics of such an API are the same for every device, so they
// bypass the router, and applications cannot use them.
//
// Only HandleSubscriptionChange and a Task with MayBlock may use storage or wait.
type TopicHandler interface {
	// OwnsTopic reports whether a topic name or filter belongs to the API. device is nil for an application.
	OwnsTopic(device *registry.Device, topicOrFilter string) bool
	// HandlePublish is called on the reader goroutine for a message on an owned topic, possibly before the tasks of
	// earlier messages have run. It delivers a reply itself, and returns all other work as a Task.
	HandlePublish(conn Connection, m *Message) (Task, *ReasonError)
	// AuthorizeFilter accepts or rejects a subscription to an owned filter.
	AuthorizeFilter(conn Connection, filter string) *ReasonError
	// SelectProfile returns the profile of the commands that a subscription to an owned filter receives, or nil.
	SelectProfile(filter string) *profile.Profile
	// HandleSubscriptionChange is called for every device connection that changes or resumes its subscriptions, before
	// the acknowledgement. An error closes conn.
	HandleSubscriptionChange(conn Connection, previous Subscriptions) *ReasonError
	// FindReportName returns the report as which a will on an owned topic is published, or "". See PublishReport.
	FindReportName(topicName string) string
}

// Task is the work that remains for a PUBLISH. The tasks of a connection run one at a time, in the order of their
// packets, and each packet is acknowledged after its task. The zero Task is no work.
type Task struct {
	// Run returns an error to reject the message.
	Run func() *ReasonError
	// MayBlock keeps Run off the reader goroutine. Set it if Run may use storage.
	MayBlock bool
}

func (b *Broker) findTopicHandler(device *registry.Device, topicOrFilter string) TopicHandler {
	for _, handler := range b.TopicHandlers {
		if handler.OwnsTopic(device, topicOrFilter) {
			return handler
		}
	}
	return nil
}

// Subscriptions is a snapshot of a connection's subscriptions.
type Subscriptions struct{ list []*subscription }

// MatchesTopic reports whether any filter matches topicName.
func (s Subscriptions) MatchesTopic(topicName string) bool {
	return slices.ContainsFunc(s.list, func(sub *subscription) bool { return topic.Overlap(sub.filter, topicName) })
}

// Connection is a device's connection, as a TopicHandler uses it. Values are equal if they are the same connection.
// No method uses storage.
type Connection struct{ client *deviceClient }

// Device returns the authenticated device.
func (c Connection) Device() *registry.Device { return c.client.Device }

// Subscriptions returns the current subscriptions.
func (c Connection) Subscriptions() Subscriptions {
	return Subscriptions{c.client.session.listSubscriptions()}
}

// HasPendingTasks reports whether an earlier packet has yet to take effect. It is for TopicHandler.HandlePublish.
func (c Connection) HasPendingTasks() bool { return !c.client.tasks.isIdle() }

// ListOtherConnections returns the device's other connections to this node, oldest first.
func (c Connection) ListOtherConnections() (others []Connection) {
	for _, other := range c.client.broker.devices.listOtherConnections(c.client) {
		others = append(others, Connection{other})
	}
	return others
}

// SendMessage sends a message at QoS 0, whether or not the connection is subscribed to topicName.
func (c Connection) SendMessage(topicName string, payload []byte) {
	c.client.session.sendQueue.enqueue(newDelivery(newPlainMessage(topicName, payload, 0)))
}

// DeliverReply passes m, which arrived on a reply topic of p, to the device's call.
func (c Connection) DeliverReply(p *profile.Profile, m *Message) {
	c.client.deliverReply(c.Device(), p, m)
}

// DeliverSubDeviceReply passes reply to the call with correlationID. The caller has verified that deviceID is a
// sub-device of c's device.
func (c Connection) DeliverSubDeviceReply(
	deviceID string, p *profile.Profile, correlationID string, reply *mqttbridge.InboundMessage,
) {
	c.client.acknowledgeByReply(deviceID, correlationID)
	c.client.broker.Bridge.HandleReplyWithID(deviceID, p, correlationID, reply)
}

// RepublishAsReport publishes m, with its retain flag and properties, as the device's report with reportName.
func (c Connection) RepublishAsReport(reportName string, m *Message) *ReasonError {
	report := *m
	report.Topic = formatReportTopic(c.client.ID, reportName)
	return c.client.routeMessage(c.client.ID, &report)
}

// PublishReport publishes payload on devices/{deviceID}/{reportName}. deviceID is c's device or a sub-device of it.
func (c Connection) PublishReport(deviceID, reportName string, payload []byte, qos byte) *ReasonError {
	return c.client.routeMessage(deviceID, newPlainMessage(formatReportTopic(deviceID, reportName), payload, qos))
}

// PublishReport publishes payload on devices/{deviceID}/{reportName}, for a device that has no MQTT connection.
func (b *Broker) PublishReport(deviceID, reportName string, payload []byte) error {
	m := newPlainMessage(formatReportTopic(deviceID, reportName), payload, 1)
	m.ownerID = deviceID
	if rejection := b.router.publish(m, nil, deviceID); rejection != nil {
		return apierror.Errorf(apierror.TooLarge, "%v", rejection)
	}
	return nil
}

func formatReportTopic(deviceID, reportName string) string {
	return registry.DefaultTopicPrefix(deviceID) + "/" + reportName
}

// FindLinkedConnection returns the connection to this node that receives the commands for deviceID: its own, or the
// one that called LinkSubDevice. name is the value of {device} in those commands.
func (c Connection) FindLinkedConnection(deviceID string) (linked Connection, name string, found bool) {
	if l := c.client.broker.devices.getSnapshot(deviceID).link; l != nil {
		return Connection{l.client}, l.topicName, true
	}
	return Connection{}, "", false
}

// LinkSubDevice sends the commands for deviceID through c, encoded with p and name. A command that matches no
// subscription is sent at QoS 1. The caller reports the device's presence.
func (c Connection) LinkSubDevice(deviceID, name string, p *profile.Profile) {
	b := c.client.broker
	b.Bridge.PrefetchIDs(deviceID, p.IDs())
	b.devices.setLink(&link{client: c.client, deviceID: deviceID, topicName: name, profile: p, isSubDevice: true})
}

// UnlinkSubDevice undoes LinkSubDevice, unless another connection has linked deviceID since.
func (c Connection) UnlinkSubDevice(deviceID string) {
	c.client.broker.devices.removeLink(c.client, deviceID)
}
