// Package remote reaches devices through an external MQTT broker.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/maypok86/otter/v2"
	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/topic"
)

// Transport keeps one connection to a broker. It is a transport.SharedTransport.
type Transport struct {
	settings Settings
	bridge   *mqttbridge.Bridge
	log      *slog.Logger
	address  string // the URL without its credentials
	presence *otter.Cache[deviceKey, *presence]

	traceLimits *traceLimits
	presenceMu  sync.Mutex // serializes changes to presence

	hasEvictedPresence atomic.Bool // since the current connection began

	// What earlier connections have shown about the broker.
	supportsMQTT5    atomic.Bool  // a missing CONNACK then means an outage, not an MQTT 3.1.1 broker
	hasProbeTakeover atomic.Bool  // a probe has ended the shared connection, as if the broker assigns the client id
	connectionLosses featureTable // the smallest values that are rejected because the broker has closed the connection
	hasGrantedLookup atomic.Bool
	lookupLossCount  atomic.Int64

	invocations invocationState

	stop    context.CancelFunc
	running sync.WaitGroup

	subscribeMu       sync.Mutex // serializes SUBSCRIBE and UNSUBSCRIBE batches; taken before mu
	progressLossCount int        // see maxProgressLosses; guarded by subscribeMu

	mu                sync.RWMutex
	current           *connection     // nil while there is none
	unavailableErr    *apierror.Error // the error for calls; nil once current has its subscriptions
	groups            map[groupKey]*subscriptionGroup
	subscriptions     *topic.FilterIndex[*groupSubscription]
	subscribedDevices map[string]struct{} // nil unless EnableDeviceSubscriptions was called
}

const (
	initialReconnectDelay = 100 * time.Millisecond
	maxReconnectDelay     = 2 * time.Second
	// resubscribeInterval is how often a rejected subscription is retried, in case the ACL has changed.
	resubscribeInterval = 5 * time.Second
	// maxPacketSizeFactor is the Maximum Packet Size as a multiple of sizes.reply. An oversized reply up to that size is
	// reported to its caller; larger ones are discarded.
	maxPacketSizeFactor = 16
)

// New checks the settings and determines which subscriptions the devices need.
func New(ctx context.Context, settings Settings, bridge *mqttbridge.Bridge, log *slog.Logger) (*Transport, error) {
	e, err := settings.loadEndpoint()
	if err != nil {
		return nil, err
	}
	t := &Transport{
		settings: settings, bridge: bridge, log: log, address: e.url.Scheme + "://" + e.url.Host,
		groups:        map[groupKey]*subscriptionGroup{},
		subscriptions: topic.NewFilterIndex[*groupSubscription](),
	}
	t.invocations.init()
	t.traceLimits = newTraceLimits()
	t.presence = newPresenceCache(func() { t.hasEvictedPresence.Store(true) })
	t.setUnavailable(errors.New("the first connection is being made"))
	return t, t.watchDevices(ctx)
}

// Start connects in the background, and again whenever the connection is lost, until Close.
func (t *Transport) Start() {
	ctx, stop := context.WithCancel(context.Background())
	t.stop = stop
	t.running.Go(func() { t.runReconnectLoop(ctx) })
}

// Close ends the connection, once the broker has read the commands that were reported
// as sent. Closing the socket would drop those that are still in it.
func (t *Transport) Close() {
	if c := t.getCurrentConnection(); c != nil {
		if err := c.roundTrip(); err != nil {
			t.log.Warn("the broker may not have read the last commands", "broker", t.address, "error", err)
		}
	}
	t.stop()
	t.running.Wait()
	t.invocations.verifiers.Wait()
}

func (t *Transport) runReconnectLoop(ctx context.Context) {
	// The randomized delays are from 50 to 100 ms at first, and at most maxReconnectDelay.
	delays := backoff.ExponentialBackOff{
		InitialInterval:     initialReconnectDelay * 3 / 4,
		MaxInterval:         maxReconnectDelay * 3 / 4,
		RandomizationFactor: 1.0 / 3,
		Multiplier:          2,
	}
	delays.Reset()
	lastLoggedError := ""
	for ctx.Err() == nil {
		c, err := t.connect(ctx)
		if err == nil {
			t.log.Info("connected to the broker", "broker", t.address, "version", c.version)
			err = t.serve(c)
			if time.Since(c.since) > maxReconnectDelay {
				delays.Reset()
				lastLoggedError = ""
			}
		}
		if ctx.Err() != nil {
			return
		}
		t.setUnavailable(err)
		if err.Error() != lastLoggedError {
			lastLoggedError = err.Error()
			t.log.Error("no connection to the broker", "broker", t.address, "error", err)
		}
		timeutil.Sleep(ctx, delays.NextBackOff())
	}
}

func (t *Transport) setUnavailable(cause error) {
	text := strings.ReplaceAll(cause.Error(), "\n", ": ")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = nil
	t.unavailableErr = apierror.Errorf(apierror.Unavailable, "the broker %s is not available: %s; try again shortly",
		t.address, text)
}

// openConnection uses a random client id if clientID is empty.
func (t *Transport) openConnection(
	ctx context.Context, version, clientID string, onMessage func(*inboundMessage),
) (_ *connection, err error) {
	s := &t.settings
	o := &clientOptions{
		clientID: cmp.Or(clientID, "twoway"+auth.NewSecret()[:16]), qos: byte(s.QoS),
		maxPacket: min(maxPacketSizeFactor*(t.bridge.MaxReply+topic.MaxBytes), 1<<28-1),
	}
	o.onMessage = func(message *inboundMessage) {
		onMessage(message)
		o.socket.reader.handledCount.Add(1)
	}
	o.endpoint, err = s.loadEndpoint()
	if err != nil {
		return nil, err
	}
	handshake, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	o.socket, err = o.dial(handshake, s.Timeout, o.maxPacket)
	if err != nil {
		return nil, err
	}
	c := &connection{
		bridge: t.bridge, version: version, qos: o.qos, since: time.Now(), socket: o.socket,
		queueReady: make(chan struct{}, 1), held: map[string][]heldCommand{}, probeSemaphore: semaphore.NewWeighted(1),
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	o.onConnectionLost = func(err error) { c.cancel(fmt.Errorf("the connection was lost (%w)", err)) }
	open := connect311
	if version == version5 {
		open = connect5
	}
	c.client, c.brokerLimits, err = open(handshake, o)
	if err != nil {
		c.cancel(err)
		_ = o.socket.Close()
		return nil, err
	}
	if s.MaxPacket > 0 {
		c.maxPacket = min(s.MaxPacket, cmp.Or(c.maxPacket, s.MaxPacket))
	}
	if version == version5 {
		t.supportsMQTT5.Store(true)
	}
	return c, nil
}

// serve runs c until it ends, and returns the cause.
func (t *Transport) serve(c *connection) error {
	t.presence.InvalidateAll() // changes were missed; the broker replays retained presence on subscription
	t.hasEvictedPresence.Store(false)
	c.lookups = newPresenceLookups()
	t.mu.Lock()
	t.current = c
	if t.subscribedDevices != nil {
		t.initDeviceSubscriptions(c)
	}
	t.mu.Unlock()
	c.start()
	for range lookupWorkerCount {
		c.running.Go(func() { t.runLookupWorker(c) })
	}
	c.running.Go(func() { t.runRecheckLoop(c) })
	if c.mayUpgrade {
		c.running.Go(func() { t.runUpgradeLoop(c) })
	}
	retryTicker := time.NewTicker(resubscribeInterval)
	defer retryTicker.Stop()
	t.startInvocations(c)
	t.subscribeGroups(c, true)
	for c.ctx.Err() == nil {
		select {
		case <-retryTicker.C:
			t.retryRejected(c)
			t.subscribeGroups(c, true)
		case <-c.batchReady:
			t.subscribeMu.Lock()
			if err := t.flushSubscriptions(c); err != nil {
				c.cancel(err)
			}
			t.subscribeMu.Unlock()
		case <-c.ctx.Done():
		}
	}
	cause := context.Cause(c.ctx)
	t.setUnavailable(cause)
	c.stop(cause)
	t.bridge.NotifyAllDevicesChanged()
	return cause
}

// Ready implements transport.Transport.
func (t *Transport) Ready() error {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.unavailableErr != nil {
		return t.unavailableErr
	}
	for _, group := range t.groups {
		if group.subscribedConn == t.current && group.err != nil {
			return group.err
		}
	}
	return nil
}
