// Package broker is the bundled MQTT broker. A command goes directly to its device's connection, with one map lookup
// and one write. All other messages pass through the router, as in any broker. A vendor's device API is a TopicHandler.
//
// Locks are acquired in this order: applicationTable.takeoverMu, applicationTable.mu, session.mu, router.mu,
// sendQueue.mu. No lock is held during storage I/O, and a device's reader goroutine does none.
package broker

import (
	"io"
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/netpoll"
	"github.com/twoway/twoway/internal/base/preauth"
	"github.com/twoway/twoway/internal/base/trustedproxy"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// Options are the dependencies of a Broker.
type Options struct {
	Settings
	Bridge      *mqttbridge.Bridge
	DeviceState *devicestate.State
	Store       brokerstate.Store
	Keys        *registry.Keys
	Log         *slog.Logger
	Preauth     *preauth.Limiter // counts each connection until it has authenticated
	// Anonymous, if set, is the key of applications that send no credentials.
	Anonymous *auth.Key
	// TrustedProxies may send a PROXY protocol header. It is empty unless mqtt.proxyProtocol is true.
	TrustedProxies trustedproxy.Networks
	// Peers may be nil on a single node.
	Peers Peers
	// NodeID is unique for each run of a cluster node, and "" on a single node.
	NodeID string
	// TopicHandlers implement vendors' device APIs. A topic belongs to the first one that owns it.
	TopicHandlers []TopicHandler
	// LoginHandlers implement vendors' login formats.
	LoginHandlers []LoginHandler
	// BootstrapAPIs serve clients that have no credentials yet.
	BootstrapAPIs []*BootstrapAPI
	// Enroller is nil unless mqtt.tls.autoRegister is true.
	Enroller CertificateEnroller
	// WebSocketCertificates is set if the HTTP server verifies client certificates with the CA of the devices.
	WebSocketCertificates bool
}

// Broker serves MQTT connections. It is a transport.LocalTransport.
type Broker struct {
	Options
	router        *router
	devices       *connectionTable
	children      childAvailability
	applications  *applicationTable
	receiveBudget *semaphore.Weighted // bytes of the large packets that are being read
	persistence   *persistence
	wills         delayedWills
	loginSlots    chan struct{}
	unsentBytes   limit.Budget
	logLimiter    rate.Sometimes
	readers       sync.WaitGroup // counts the handshakes, and the connections whose reader has not ended
	writers       *workerpool.Pool

	inboundQueue     *workerpool.Pool // messages from other nodes
	inboundBytes     inboundBudget
	subscriptionSync *workerpool.Coalescer // runs Peers.SyncSubscriptions in the background

	mu       sync.Mutex
	conns    map[*conn]struct{}
	isClosed bool
}

// New returns a broker that has no connections until Serve is called.
func New(options Options) *Broker {
	b := &Broker{
		Options:      options,
		devices:      newConnectionTable(),
		loginSlots:   make(chan struct{}, maxConcurrentLogins),
		logLimiter:   rate.Sometimes{First: 20, Interval: time.Second},
		writers:      workerpool.NewResident(),
		inboundQueue: workerpool.New(1),
		conns:        map[*conn]struct{}{},
	}
	b.MaxConnections = min(b.MaxConnections, preauth.MaxConnectionsForFileLimit())
	b.router = newRouter(&b.Settings, b.watchPublisher)
	b.persistence = newPersistence(b)
	if b.Peers == nil {
		b.Peers = nopPeers{}
		b.router.forwarder = nopPeers{}
	} else {
		b.router.forwarder = peerForwarder{b.Peers, b.router.remoteSubscriptions}
	}
	b.subscriptionSync = workerpool.NewCoalescer(b.Peers.SyncSubscriptions)
	b.children.liveReports = map[string]liveReport{}
	b.children.expiryTimers = map[string]*time.Timer{}
	b.applications = &applicationTable{
		broker: b, byName: map[sessionName]*applicationClient{}, usageByKey: map[brokerstate.Key]*keyUsage{},
	}
	b.wills.byOwner = map[willOwner][]*delayedWill{}
	b.inboundBytes.bytesByPublisher = map[string]int{}
	b.receiveBudget = semaphore.NewWeighted(b.getReceiveBudgetSize())
	b.unsentBytes.Resize(b.MaxUnsentTotal)
	b.Bridge.Devices.OnChange(b.handleDeviceChange)
	b.Keys.OnScopeChange(b.deleteRetainedOutOfScope)
	return b
}

// Serve accepts connections until listener fails.
func (b *Broker) Serve(listener net.Listener) {
	runAcceptLoop(listener, func(socket net.Conn) { b.startHandshake(socket, b.TrustedProxies.WrapConn(socket)) })
}

func runAcceptLoop(listener net.Listener, handleSocket func(net.Conn)) {
	poller := netpoll.NewPoller()
	defer poller.Close()
	for {
		socket, err := listener.Accept()
		if err != nil {
			return
		}
		if suspendable := poller.Wrap(socket); suspendable != nil {
			socket = suspendable
		}
		handleSocket(socket)
	}
}

func (b *Broker) startHandshake(socket net.Conn, stream io.ReadWriteCloser) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isClosed {
		_ = socket.Close()
		return
	}
	pending := &pendingSocket{Conn: socket, evicted: make(chan struct{})}
	b.Preauth.Add(pending)
	b.readers.Go(func() { b.runHandshake(pending, stream) })
}

// registerConn adds c to b.conns, unless the broker is closed or has MaxConnections.
func (b *Broker) registerConn(c *conn) *ReasonError {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.isClosed:
		return NewReasonError(packets.ErrServerUnavailable, "the gateway is shutting down")
	case len(b.conns) >= b.MaxConnections:
		return NewReasonError(packets.ErrServerUnavailable,
			"the broker has reached its limit of %d connections (mqtt.maxConnections, or the limit on open files)",
			b.MaxConnections)
	}
	b.conns[c] = struct{}{}
	return nil
}

func (b *Broker) unregisterConn(c *conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.conns, c)
}

func (b *Broker) listConns() []*conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Keys(b.conns))
}

// Ready implements transport.Transport.
func (b *Broker) Ready() error { return nil }

// DisconnectDevices closes every device connection with the reason code "server unavailable", and publishes their
// wills. detail becomes each device's disconnect reason. New connections are still accepted. Call it under no lock.
func (b *Broker) DisconnectDevices(detail string) {
	b.closeDevices(NewReasonError(packets.ErrServerUnavailable, "%s", detail))
}

func (b *Broker) closeDevices(reason *ReasonError) {
	for _, c := range b.listConns() {
		if c.session.isDevice() {
			c.close(reason)
		}
	}
}

// WaitForSendQueues gives the connections up to closeTimeout to write their queued messages.
func (b *Broker) WaitForSendQueues() {
	const pollInterval = 5 * time.Millisecond
	deadline := time.Now().Add(closeTimeout)
	for _, c := range b.listConns() {
		for c.session.sendQueue.hasUnwrittenMessages() && time.Now().Before(deadline) {
			time.Sleep(pollInterval)
		}
	}
}

// Close closes every connection, publishes the wills, stores the state, and waits for the goroutines. Devices are
// closed first, so that applications receive their wills. The caller closes the listeners.
func (b *Broker) Close() {
	b.mu.Lock()
	b.isClosed = true
	b.Preauth.Evict(math.MaxInt)
	b.mu.Unlock()
	b.closeDevices(errShutdown)
	b.wills.flushAllWills()
	b.WaitForSendQueues()
	for _, c := range b.listConns() {
		c.close(errShutdown)
	}
	b.readers.Wait()
	b.wills.flushAllWills()
	b.wills.running.Wait()
	b.writers.Wait()
	b.persistence.close()
	b.applications.endAllSessions(errShutdown)
	b.inboundQueue.Wait()
	<-b.subscriptionSync.Idle()
	b.Bridge.Reporter.Wait()
}
