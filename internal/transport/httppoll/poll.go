// Package httppoll reaches devices that fetch their commands over HTTP, as ThingsBoard's long-poll devices do.
package httppoll

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

const (
	// offlineTimeout is how long a device counts as online between two polls.
	offlineTimeout = 5 * time.Second
	// maxPendingPolls caps one device's polls. The newest gets the next command, since an older one may be dead.
	maxPendingPolls = 8
)

// Transport holds the commands of polling devices. It is a transport.LocalTransport.
type Transport struct {
	bridge *mqttbridge.Bridge
	state  *devicestate.State

	mu       sync.RWMutex
	sessions map[string]*session // the latest session of each device that has polled
}

// A session is a device's sequence of polls that are at most offlineTimeout apart. It implements rpc.Link.
type session struct {
	transport *Transport
	deviceID  string
	since     time.Time

	// Guarded by Transport.mu.
	address      string
	lastPollAt   time.Time
	polls        []*pendingPoll // oldest first
	queue        []Command
	offlineTimer *time.Timer
	isClosed     bool
	isRecorded   bool // the history has its start, and not its end
}

type pendingPoll struct {
	commandReady chan struct{}
	cancel       context.CancelFunc
}

// Command is a command that a poll has taken.
type Command struct {
	Body []byte
	rpc.DeliveryReporter
}

// New returns a transport that has no devices until they poll.
func New(bridge *mqttbridge.Bridge, state *devicestate.State) *Transport {
	t := &Transport{bridge: bridge, state: state, sessions: map[string]*session{}}
	bridge.Devices.OnChange(func(before, after *registry.Device) {
		switch {
		case before == nil:
		case !after.HasToken(before.TokenHash) || after.Disabled:
			t.deleteSession(before.ID)
		case len(before.PreviousTokens)+len(after.PreviousTokens) > 0:
			t.wakePolls(before.ID)
		}
	})
	return t
}

// A TokenCheck is registry.Device.CheckToken for the token of a poll, and the device as it is now.
type TokenCheck func() (graceEndsAt time.Time, isValid bool)

// Next waits for a command until ctx ends. The write of the returned command has begun: the caller writes it and then
// reports Delivered. Next calls checkToken after it has registered the poll, so that a later change of credentials
// cancels the poll.
func (t *Transport) Next(ctx context.Context, id, address string, checkToken TokenCheck) (Command, bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	poll := &pendingPoll{commandReady: make(chan struct{}, 1), cancel: cancel}
	s, isNew := t.addPoll(id, address, poll)
	defer s.removePoll(poll)
	graceEndsAt, isValid := checkToken()
	if !isValid {
		if isNew {
			s.close(reasonDeviceChanged) // otherwise a valid poll would continue a session that was never reported
		}
		return Command{}, false
	}
	if isNew {
		registered, _ := t.bridge.Devices.Find(id) // after an error, the next session records the connection
		if registered != nil {
			t.state.RecordConnection(registered, true)
		}
		s.recordConnect()
		t.bridge.PrefetchIDs(id, profile.ThingsBoardPoll.IDs())
		t.bridge.ReportPresence(id)
	}
	for isValid && ctx.Err() == nil {
		command, ok := s.takeCommand()
		if ok {
			return command, true
		}
		var graceEnded <-chan time.Time
		if !graceEndsAt.IsZero() {
			graceEnded = time.After(time.Until(graceEndsAt))
		}
		select {
		case <-poll.commandReady:
		case <-graceEnded:
		case <-ctx.Done():
		}
		graceEndsAt, isValid = checkToken()
	}
	return Command{}, false
}

// wakePolls makes the polls of a device check their tokens.
func (t *Transport) wakePolls(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.sessions[id]; s != nil {
		for _, poll := range s.polls {
			poll.wakeUp()
		}
	}
}

func (p *pendingPoll) wakeUp() {
	workerpool.SendSignal(p.commandReady)
}

func (t *Transport) addPoll(id, address string, poll *pendingPoll) (s *session, isNew bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s = t.sessions[id]
	isNew = s == nil || s.isClosed
	if isNew {
		s = &session{transport: t, deviceID: id, since: time.Now()}
		t.sessions[id] = s
	}
	if len(s.polls) >= maxPendingPolls {
		s.polls[len(s.polls)-maxPendingPolls].cancel()
	}
	s.address = address
	s.lastPollAt = time.Now()
	s.polls = append(s.polls, poll)
	return s, isNew
}

func (s *session) removePoll(poll *pendingPoll) {
	s.transport.mu.Lock()
	defer s.transport.mu.Unlock()
	s.polls = slices.DeleteFunc(s.polls, func(other *pendingPoll) bool { return other == poll })
	s.lastPollAt = time.Now()
	s.signalNewestPoll()
	if s.offlineTimer == nil {
		s.offlineTimer = time.AfterFunc(offlineTimeout, func() { s.close(reasonStoppedPolling) })
	} else {
		s.offlineTimer.Reset(offlineTimeout)
	}
}

func (s *session) signalNewestPoll() {
	if len(s.polls) > 0 && len(s.queue) > 0 {
		s.polls[len(s.polls)-1].wakeUp()
	}
}

func (s *session) takeCommand() (Command, bool) {
	s.transport.mu.Lock()
	defer s.transport.mu.Unlock()
	for len(s.queue) > 0 {
		command := s.queue[0]
		s.queue = slices.Delete(s.queue, 0, 1)
		mayWrite := command.TryBeginWrite()
		if mayWrite {
			return command, true
		}
	}
	return Command{}, false
}

var errStoppedPolling = rpc.NewLinkClosedError(
	"the device stopped polling before it fetched the command; retry when it is back")

// close ends the session. For reasonStoppedPolling, it does nothing if the device has polled within offlineTimeout.
func (s *session) close(reason string) {
	t := s.transport
	t.mu.Lock()
	if s.isClosed || (reason == reasonStoppedPolling && (len(s.polls) > 0 || time.Since(s.lastPollAt) < offlineTimeout)) {
		t.mu.Unlock()
		return
	}
	for _, poll := range s.polls {
		poll.cancel()
	}
	unfetched := s.queue
	s.isClosed = true
	s.queue = nil
	s.recordDisconnectLocked(reason)
	t.mu.Unlock()
	for _, command := range unfetched {
		command.Fail(errStoppedPolling)
	}
	t.bridge.ReportPresenceAsync(s.deviceID)
}

func (t *Transport) deleteSession(id string) {
	t.mu.Lock()
	s := t.sessions[id]
	delete(t.sessions, id)
	t.mu.Unlock()
	if s != nil {
		s.close(reasonDeviceChanged)
	}
}

// DisconnectDevices ends every long poll. Commands that no poll has fetched fail as not sent.
func (t *Transport) DisconnectDevices() {
	t.mu.RLock()
	devices := slices.Collect(maps.Values(t.sessions))
	t.mu.RUnlock()
	for _, s := range devices {
		s.close(reasonStaleNode)
	}
}

// CloseIfSuperseded implements transport.LocalTransport.
func (t *Transport) CloseIfSuperseded(id string, since time.Time) {
	t.mu.RLock()
	s := t.sessions[id]
	t.mu.RUnlock()
	if s != nil && !s.since.After(since) {
		s.close(reasonSuperseded)
	}
}

// IDs implements transport.IDLink.
func (s *session) IDs() transport.IDKind { return profile.ThingsBoardPoll.IDs() }

// Since implements rpc.Link.
func (s *session) Since() time.Time { return s.since }

// NewCorrelationID implements rpc.Link.
func (s *session) NewCorrelationID(request *rpc.Request) (string, error) {
	return s.transport.bridge.NewCorrelationID(s.IDs(), request)
}

// Send implements rpc.Link.
func (s *session) Send(command rpc.Command) error {
	message, err := profile.ThingsBoardPoll.Encode(s.deviceID, command.Request, command.CorrelationID, false)
	if err != nil {
		return err
	}
	s.transport.mu.Lock()
	defer s.transport.mu.Unlock()
	if s.isClosed {
		return errStoppedPolling
	}
	s.queue = append(s.queue, Command{message.Payload, command.Reporter})
	s.signalNewestPoll()
	return nil
}

// Link implements transport.Transport.
func (t *Transport) Link(id string) (rpc.Link, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	switch s := t.sessions[id]; {
	case s == nil:
		return nil, nil
	case s.isClosed:
		return nil, apierror.Errorf(apierror.DeviceOffline,
			"device %q disconnected: it last polled at %s; "+transport.RetryAdvice,
			id, s.lastPollAt.UTC().Format(time.RFC3339))
	default:
		return s, nil
	}
}

// Describe implements transport.Transport.
func (t *Transport) Describe(id string, diagnosis *transport.Diagnosis) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	switch s := t.sessions[id]; {
	case s == nil || diagnosis.Protocol != "":
	case s.isClosed:
		if s.lastPollAt.After(diagnosis.LastDisconnect.At) { // otherwise the device has since used MQTT
			diagnosis.LastDisconnect = transport.Disconnect{At: s.lastPollAt.UTC(), Reason: reasonStoppedPolling}
		}
	default:
		diagnosis.Protocol = protocolName
		diagnosis.Address = s.address
		diagnosis.ConnectedSince = s.since.UTC()
		diagnosis.LastPacketAt = s.lastPollAt.UTC()
	}
}

// EachOnline implements transport.Transport.
func (t *Transport) EachOnline(visit func(device string)) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for id, s := range t.sessions {
		if !s.isClosed {
			visit(id)
		}
	}
}

// Ready implements transport.Transport.
func (t *Transport) Ready() error { return nil }
