package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/mqttbridge/topic"
	"github.com/twoway/twoway/rpc"
)

// A link sends a device's commands through a connection: its own, or that of its gateway or bridge.
type link struct {
	client              *deviceClient
	deviceID, topicName string
	profile             *profile.Profile
	isSubDevice         bool // created by Connection.LinkSubDevice
	// While the session's revision is qosRevision, one subscription with qos matches every command, and no other matches
	// any. qosRevision is zero if that is not known.
	qos         byte
	qosRevision uint32
	linkedAfter time.Duration // when a sub-device was linked, after client.connectedAt
}

// newOwnLink returns the link for the commands of d's own device, which have the profile p.
func (d *deviceClient) newOwnLink(p *profile.Profile) *link {
	l := &link{client: d, deviceID: d.ID, topicName: d.TopicName(), profile: p}
	requestFilter := p.RequestFilter(l.topicName)
	revision := d.session.revision.Load()
	matching := slices.DeleteFunc(slices.Clone(d.session.listSubscriptions()), func(sub *subscription) bool {
		return !topic.Overlap(sub.filter, requestFilter)
	})
	if len(matching) == 1 && matching[0].identifier == 0 && topic.Covers(matching[0].filter, requestFilter) {
		l.qos = matching[0].qos
		l.qosRevision = revision
	}
	return l
}

// applySubscriptions merges the options of the subscriptions that match the command d, and reports whether any does.
func (l *link) applySubscriptions(d *delivery) (isSubscribed bool) {
	s := l.client.session
	if l.qosRevision != 0 && l.qosRevision == s.revision.Load() {
		d.qos = l.qos
		return true
	}
	for _, sub := range s.listSubscriptions() {
		if topic.Overlap(sub.filter, d.message.Topic) {
			isSubscribed = true
			d.applySubscription(sub)
		}
	}
	return isSubscribed
}

func (l *link) isRelayed() bool { return l.deviceID != l.client.ID }

// Since implements rpc.Link.
func (l *link) Since() time.Time { return l.client.connectedAt }

// IDs implements transport.IDLink.
func (l *link) IDs() transport.IDKind { return l.profile.IDs() }

// NewCorrelationID implements rpc.Link.
func (l *link) NewCorrelationID(request *rpc.Request) (string, error) {
	return l.client.broker.Bridge.NewCorrelationID(l.IDs(), request)
}

// Send implements rpc.Link.
func (l *link) Send(command rpc.Command) error {
	c := l.client.conn
	if l.profile.NeedsMQTT5() && c.version != mqtt5 {
		return apierror.Errorf(apierror.DeviceOffline,
			"device %q uses %s, but its profile matches replies by Correlation Data, which needs MQTT 5",
			l.deviceID, protocolNames[c.version])
	}
	encoded, err := l.profile.Encode(l.topicName, command.Request, command.CorrelationID, c.version == mqtt5)
	if err != nil {
		return err
	}
	allocation := &struct { // one allocation instead of two
		message  Message
		delivery delivery
	}{}
	m := &allocation.message
	m.Message = encoded
	m.qos = 1
	m.expiresAt = command.Deadline
	if command.Trace != nil && c.version == mqtt5 {
		m.properties = newTraceProperties(command.Trace)
	}
	d := &allocation.delivery
	*d = delivery{
		message: m, reporter: command.Reporter, link: l, correlationID: command.CorrelationID, sizeBytes: m.sizeBytes(),
	}
	isSubscribed := l.applySubscriptions(d)
	switch {
	case isSubscribed:
	case c.isClosed.Load():
		return errConnectionClosed
	case l.isSubDevice:
		d.qos = 1
	default:
		return l.client.newNotSubscribedError(m.Topic)
	}
	if c.acksBeforeDisconnect {
		d.qos = 1
	}
	isQueued := c.session.sendQueue.enqueue(d)
	if !isQueued {
		return errConnectionClosed
	}
	return nil
}

// Link implements transport.Transport. It does no I/O.
func (b *Broker) Link(deviceID string) (rpc.Link, error) {
	if ownLink := b.devices.getLink(deviceID); ownLink != nil {
		return ownLink, nil
	}
	if childLink, err := b.findChildLink(deviceID); childLink != nil || err != nil {
		return childLink, err
	}
	snapshot := b.devices.getSnapshot(deviceID)
	if snapshot.link != nil { // the device has just subscribed
		return snapshot.link, nil
	}
	if d := snapshot.newestConnection; d != nil {
		return nil, d.newNotSubscribedError(d.profile.RequestFilter(d.TopicName()))
	}
	if err := b.buildBridgeError(deviceID); err != nil {
		return nil, err
	}
	if disconnect := snapshot.lastDisconnect; disconnect.Reason != "" {
		return nil, apierror.Errorf(apierror.DeviceOffline, "device %q disconnected at %s: %s; %s",
			deviceID, disconnect.At.Format(time.RFC3339), disconnect.Reason, transport.RetryAdvice)
	}
	return nil, nil
}

// findChildLink returns a link through the bridge of childID. It returns nil, nil if no such bridge is linked.
func (b *Broker) findChildLink(childID string) (rpc.Link, error) {
	child, bridge := b.findLinkedChild(childID)
	if bridge == nil {
		return nil, nil
	}
	if b.devices.isChildReleased(bridge, childID) {
		return nil, apierror.Errorf(apierror.DeviceOffline,
			"device %q left bridge %q for a newer connection; %s", childID, bridge.ID, transport.RetryAdvice)
	}
	p := b.Bridge.GetProfile(child)
	if b.isChildOffline(bridge, child, p) {
		return nil, apierror.Errorf(apierror.DeviceOffline,
			"bridge %q reports that device %q is offline; %s", bridge.ID, childID, transport.RetryAdvice)
	}
	return &link{client: bridge, deviceID: childID, topicName: child.TopicName(), profile: p}, nil
}

// findLinkedChild returns the device childID and the linked connection of its bridge, or nil, nil.
func (b *Broker) findLinkedChild(childID string) (child *registry.Device, bridge *deviceClient) {
	if !b.devices.hasBridges() {
		return nil, nil
	}
	child = b.peekChild(childID)
	if child == nil || child.Disabled {
		return nil, nil
	}
	for ancestor := range registry.TopicAncestors(child.TopicName()) {
		if bridge := b.devices.getBridge(ancestor); bridge != nil && bridge.profile.HasChildProfile(child.Profile) {
			return child, bridge
		}
	}
	return nil, nil
}

func (d *deviceClient) newNotSubscribedError(requiredFilter string) error {
	const maxListedFilters = 10
	subscriptions := d.session.listSubscriptions()
	var requested []string
	for _, sub := range subscriptions[:min(len(subscriptions), maxListedFilters)] {
		requested = append(requested, fmt.Sprintf("%.200q", sub.rawFilter))
	}
	for _, event := range d.broker.Bridge.Diagnostics.List(d.ID, transport.RejectedSubscription) {
		requested = append(requested, fmt.Sprintf("%q (refused)", event.Topic))
	}
	return apierror.Errorf(apierror.DeviceOffline, "device %q is connected but not subscribed to %s; it requested %s",
		d.ID, requiredFilter, cmp.Or(strings.Join(requested, ", "), "nothing"))
}
