package remote

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

type link struct {
	*connection
	transport   *Transport
	profile     *profile.Profile
	name        string
	onlineSince time.Time
	settledAt   time.Time
}

// Link implements transport.Transport.
func (t *Transport) Link(id string) (rpc.Link, error) {
	device, err := t.bridge.PeekDevice(id)
	if err != nil {
		return nil, err
	}
	if device.Disabled {
		return nil, transport.NewDisabledError(id)
	}
	p := t.bridge.GetProfile(device)
	name := device.TopicName()
	if p.PerConnection {
		return nil, apierror.Errorf(apierror.DeviceOffline,
			"device %q is not connected; the profile %s works only on the bundled broker or by HTTP polling", id, p.Name)
	}
	c, err := t.getConnection(getGroupKey(p, name))
	if err != nil {
		return nil, err
	}
	if p.NeedsMQTT5() && c.version != version5 {
		return nil, apierror.Errorf(apierror.Unavailable,
			"the profile %s matches replies by Correlation Data, but the connection to the broker is not MQTT 5; "+
				"check broker.version", p.Name)
	}
	key := deviceKey{p, name}
	if parent := t.findDisabledParent(key); parent != nil {
		return nil, apierror.Errorf(apierror.DeviceOffline,
			"device %q is unreachable because its bridge %q is disabled; an admin can enable it", id, parent.ID)
	}
	state := t.resolvePresence(key)
	if state != nil && !state.isOnline {
		return nil, t.newOfflineError(id, key, state)
	}
	result := &link{connection: c, transport: t, profile: p, name: name}
	if state != nil {
		result.onlineSince = state.since
		result.settledAt = state.settledAt
	}
	return result, nil
}

func (t *Transport) newOfflineError(id string, key deviceKey, state *presence) *apierror.Error {
	return apierror.Errorf(apierror.DeviceOffline,
		"device %q disconnected: %s since %s; "+transport.RetryAdvice,
		id, t.describeOffline(key, state), state.since.UTC().Format(time.RFC3339))
}

var errSubscribing = apierror.Errorf(apierror.Unavailable,
	"the broker has not yet granted the subscription to this device's replies; try again shortly")

func (t *Transport) getConnection(key groupKey) (*connection, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	switch group := t.groups[key]; {
	case t.unavailableErr != nil:
		return nil, t.unavailableErr
	case group == nil || group.subscribedConn != t.current:
		return nil, errSubscribing
	case group.err != nil:
		return nil, group.err
	}
	return t.current, nil
}

// Since implements rpc.Link.
func (l *link) Since() time.Time { return l.onlineSince }

// SettledAt implements rpc.SettlingLink.
func (l *link) SettledAt() time.Time { return l.settledAt }

// NewCorrelationID implements rpc.Link.
func (l *link) NewCorrelationID(request *rpc.Request) (string, error) {
	return l.bridge.NewCorrelationID(l.profile.IDs(), request)
}

// Send implements rpc.Link.
func (l *link) Send(command rpc.Command) error {
	m, err := l.profile.Encode(l.name, command.Request, command.CorrelationID, l.version == version5)
	if err != nil {
		return err
	}
	// A packet over the broker's limit closes the connection, which all devices share.
	if size := getPacketSize(&m); l.maxPacket > 0 && size > l.maxPacket {
		return apierror.Errorf(apierror.TooLarge, "the command needs %d bytes, and the limit is %d "+
			"(broker.maxPacket or the broker's Maximum Packet Size); send smaller params", size, l.maxPacket)
	}
	t := l.transport
	trace := l.selectTrace(&m, &command)
	held := heldCommand{
		device: command.Device, key: deviceKey{l.profile, l.name}, message: m, trace: trace,
		deadline: command.Deadline, isOneWay: command.OneWay, reporter: command.Reporter,
	}
	held.features, err = t.filterUnverified(l.connection, listFeatures(&m, l.isPacketLimitKnown()))
	if err != nil {
		return err
	}
	if lookups := t.startLookups(l.connection, held.key); len(lookups) > 0 && l.lookups.isWorthWaiting() {
		held.lookups = lookups
		held.lookupsDeadline = time.Now().Add(min(maxLookupWait, time.Until(command.Deadline)/4))
	}
	return t.submitCommand(l.connection, held)
}

// LookUpPresence reads the retained presence of the device, unless it is known. It blocks for at most maxLookupWait.
// Afterwards Transport.Link may have another result.
func (l *link) LookUpPresence(ctx context.Context) {
	lookups := l.transport.startLookups(l.connection, deviceKey{l.profile, l.name})
	waitForLookups(ctx, lookups, time.Now().Add(maxLookupWait))
}

// Describe implements transport.Transport.
func (t *Transport) Describe(id string, diagnosis *transport.Diagnosis) {
	device, err := t.bridge.PeekDevice(id)
	if err != nil || diagnosis.Protocol != "" {
		return
	}
	key := deviceKey{t.bridge.GetProfile(device), device.TopicName()}
	switch state := t.resolvePresence(key); {
	case state == nil:
		diagnosis.Presence = transport.PresenceUnknown
	case state.isOnline:
		diagnosis.Presence = transport.PresenceOnline
		diagnosis.ConnectedSince = state.since.UTC()
	default:
		diagnosis.Presence = transport.PresenceOffline
		diagnosis.LastDisconnect = transport.Disconnect{At: state.since.UTC(), Reason: t.describeOffline(key, state)}
	}
}
