package broker

import (
	"cmp"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// A deviceClient is the clientHandler of one connection that has authenticated as a registered device.
type deviceClient struct {
	*conn
	*registry.Device
	profile      *profile.Profile
	clientIDHash auth.Hash   // zero for an empty client id; hashed because some devices use their token
	hadSibling   atomic.Bool // its device has had another connection at the same time

	subDeviceIDs map[string]struct{} // linked through this connection; guarded by connectionTable.mu
	deadline     *loginDeadline      // nil unless its token expires; guarded by connectionTable.mu
	persistent   *persistentSession  // nil unless the session outlives the connection
}

// connectDevice completes the handshake of c, which has authenticated as login.Device.
func (b *Broker) connectDevice(c *conn, login Login, connect *packets.Packet) error {
	device := login.Device
	c.acksBeforeDisconnect = login.AcksBeforeDisconnect
	cached, _ := b.Bridge.Devices.Find(device.ID)
	if isLoginValid(device, cached) && cached.TokenHash == device.TokenHash {
		device = cached // saves a second copy in memory
	}
	d := &deviceClient{conn: c, Device: device, profile: b.Bridge.GetProfile(device)}
	if clientID := connect.Connect.ClientIdentifier; clientID != "" {
		d.clientIDHash = auth.HashSecret(clientID)
	}
	c.session = newSession(b, d, b.devices.getUsage(d.ID), c.abort)
	c.will = extractWill(connect)
	c.isCorked = true
	resumed, err := d.openSession(connect)
	if err != nil {
		return err
	}
	q := &c.session.sendQueue
	var rejections map[string]*ReasonError
	if resumed != nil {
		rejections = d.session.restoreSubscriptions(resumed.Subscriptions)
		// A client that resumes a session may still acknowledge the packet ids of its previous connection.
		q.lastPacketID = uint16(rand.Uint32())
	}
	// An incomplete session is reported as absent, so that the firmware subscribes again.
	isSessionPresent := resumed != nil && len(rejections) == 0
	q.attachConn(c, b.encodeConnack(connect, isSessionPresent, b.selectSessionExpiry(connect)), false)
	if rejection := b.registerConn(c); rejection != nil {
		c.session.end()
		q.abandonConn(c)
		return rejection
	}
	b.wills.cancelWills(willOwner{deviceID: d.ID}, d.clientIDHash)
	isOnlyConnection := b.devices.addConnection(d)
	d.recordConnect()
	if isOnlyConnection {
		b.Bridge.Diagnostics.Clear(d.ID, transport.RejectedSubscription)
	}
	// handleDeviceChange misses this connection if the device changed between authentication and addConnection.
	if current, err := b.Bridge.Devices.Get(d.ID); err != nil || !isLoginValid(device, current) {
		c.close(errDeviceChanged)
	} else {
		b.DeviceState.RecordConnection(current, d.profile.PerConnection)
		d.enforceToken(current)
		d.scheduleClose(login.ExpiresAt, errLoginExpired)
	}
	for filter, rejection := range rejections {
		d.recordRejection(packets.Subscribe, filter, rejection)
	}
	d.recordWillRejection()
	d.saveSession() // the CONNACK does not wait for this write, which adds no subscription
	if resumed != nil {
		d.handleSubscriptionChange(nil)
	} else if b.devices.getLink(d.ID) == nil {
		b.Bridge.Reporter.Report(d.ID) // the device is still offline, but for another reason
	}
	q.sendControl(c, nil) // uncorks the CONNACK
	return nil
}

func (d *deviceClient) receivePublish(m *Message) (Task, *ReasonError) {
	if d.profile.IsConnectionReply(m.Topic) {
		d.deliverReply(d.Device, d.profile, m)
		return Task{}, nil
	}
	if handler := d.broker.findTopicHandler(d.Device, m.Topic); handler != nil {
		return handler.HandlePublish(Connection{d}, m)
	}
	owner := d.resolveTopicOwner(m.Topic)
	if owner == nil {
		return Task{}, d.newTopicDeniedError()
	}
	p := d.broker.Bridge.GetProfile(owner)
	switch {
	case p.IsReply(owner.TopicName(), m.Topic):
		d.deliverReply(owner, p, m)
		if !p.ReplyIsState() {
			return Task{}, nil
		}
	case p.IsRequest(owner.TopicName(), m.Topic):
		return Task{}, errDevicePublishedCommand
	case d.broker.isInvocationTopic(owner.ID, m.Topic):
		return d.receiveInvocation(m)
	}
	if d.tasks.isIdle() {
		return Task{}, d.publishForOwner(owner, p, m)
	}
	return Task{Run: func() *ReasonError {
		if !hasSameTopics(owner, d.resolveTopicOwner(m.Topic)) { // a bridge's child changed while m was queued
			return d.newTopicDeniedError()
		}
		return d.publishForOwner(owner, p, m)
	}}, nil
}

// deliverReply handles m, which arrived on a reply topic of sender.
func (d *deviceClient) deliverReply(sender *registry.Device, p *profile.Profile, m *Message) {
	d.broker.Bridge.HandleReply(sender, p, &m.InboundMessage, d.acknowledgeByReply)
}

// publishForOwner publishes m on a topic of owner, which is d's device or a child of it, and has the profile p.
func (d *deviceClient) publishForOwner(owner *registry.Device, p *profile.Profile, m *Message) *ReasonError {
	rejection := d.routeMessage(owner.ID, m)
	if owner != d.Device {
		d.updateChildAvailability(owner, p, m)
	}
	return rejection
}

func (d *deviceClient) routeMessage(ownerID string, m *Message) *ReasonError {
	m.ownerID = ownerID
	return d.broker.router.publish(m, d.session, d.ID)
}

func (d *deviceClient) publishWill(will *Message) {
	if reportName := d.findReportName(will.Topic); reportName != "" {
		_ = Connection{d}.PublishReport(d.ID, reportName, will.Payload, will.qos)
	} else if ownerID, rejection := d.authorizeWill(will); rejection == nil {
		_ = d.routeMessage(ownerID, will)
		d.broker.reportAvailability(will)
	}
}

func (d *deviceClient) findReportName(topicName string) string {
	if handler := d.broker.findTopicHandler(d.Device, topicName); handler != nil {
		return handler.FindReportName(topicName)
	}
	return ""
}

// recordWillRejection adds a diagnostic event if publishWill would drop d.will.
func (d *deviceClient) recordWillRejection() {
	if d.will == nil || d.findReportName(d.will.Topic) != "" {
		return
	}
	if _, rejection := d.authorizeWill(&d.will.Message); rejection != nil {
		rejection = NewReasonError(rejection.code, "the will is not published: %s", rejection.text)
		d.recordRejection(packets.Publish, d.will.Topic, rejection)
	}
}

func (d *deviceClient) recordRejection(packetType byte, topicName string, rejection *ReasonError) {
	if d.profile.IsExpectedRefusal(d.TopicName(), topicName) {
		return
	}
	kind := transport.RejectedPublish
	if packetType == packets.Subscribe {
		kind = transport.RejectedSubscription
	}
	d.broker.Bridge.Diagnostics.Add(d.ID, kind, topicName, rejection.text)
}

// tracePacket attributes the packets of a sub-device or child to d's device.
func (d *deviceClient) tracePacket(direction transport.Direction, packetType byte, m *Message) {
	var content *profile.Message
	if m != nil {
		content = &m.Message
	}
	d.broker.Bridge.Trace(d.ID, direction, packetNames[packetType], content)
}

// handleSubscriptionChange links the device through d if d is subscribed to its commands, and unlinks it otherwise.
// The latest such subscription selects the profile.
func (d *deviceClient) handleSubscriptionChange(previous []*subscription) {
	b := d.broker
	d.saveSession().Wait() // first, because commands that are queued before the SUBACK cannot be written until then
	var selected *profile.Profile
	for _, sub := range d.session.listSubscriptions() {
		selected = cmp.Or(d.selectProfile(sub.filter), selected)
	}
	wasLinkedBridge := d.isLinkedBridge()
	if selected == nil {
		b.devices.removeLink(d, d.ID)
	} else {
		b.Bridge.PrefetchIDs(d.ID, selected.IDs())
		if !d.isClosed.Load() { // otherwise the device may have been deleted
			b.DeviceState.RecordConnection(d.Device, selected.PerConnection)
		}
		b.devices.setLink(d.newOwnLink(selected))
	}
	d.reportPresence(wasLinkedBridge || d.isLinkedBridge())
	for _, handler := range b.TopicHandlers {
		if reason := handler.HandleSubscriptionChange(Connection{d}, Subscriptions{previous}); reason != nil {
			d.close(reason)
		}
	}
}

// selectProfile returns the profile of the commands that match filter, or nil.
func (d *deviceClient) selectProfile(filter string) *profile.Profile {
	if d.profile.MatchesRequestFilter(d.TopicName(), filter) {
		return d.profile
	}
	if handler := d.broker.findTopicHandler(d.Device, filter); handler != nil {
		return handler.SelectProfile(filter)
	}
	return nil
}

func (d *deviceClient) updateSessionExpiry(_ *conn, expiry time.Duration) {
	if d.persistent != nil {
		d.persistent.setExpiry(min(expiry, d.broker.SessionExpiry))
	}
}

// isLinkedBridge reports whether d receives the commands for a bridge's children.
func (d *deviceClient) isLinkedBridge() bool {
	return d.profile.IsBridge() && d.broker.devices.getBridge(d.TopicName()) == d
}

// reportPresence blocks in a cluster.
func (d *deviceClient) reportPresence(includeChildren bool) {
	d.broker.Bridge.ReportPresence(d.ID)
	if includeChildren {
		d.broker.Bridge.Reporter.RunForPeers(d.reportChildPresence)
	}
	if d.profile.IsBridge() {
		d.broker.Bridge.NotifyAllDevicesChanged()
	}
}

func (d *deviceClient) handleDisconnect(_ *conn, reason *ReasonError) (isWillDelayed bool) {
	b := d.broker
	b.Log.Debug("device disconnected", "device", d.ID, "reason", reason.text)
	wasLinkedBridge := d.isLinkedBridge()
	subDeviceIDs := b.devices.removeConnection(d, reason)
	d.recordDisconnect(reason)
	if d.persistent != nil {
		d.persistent.close(reason)
		isWillDelayed = d.delayWill(reason)
	}
	d.session.end()
	b.Bridge.Reporter.RunAsync(func() { d.reportPresence(wasLinkedBridge) })
	for _, deviceID := range subDeviceIDs {
		b.Bridge.ReportPresenceAsync(deviceID)
	}
	return isWillDelayed
}
