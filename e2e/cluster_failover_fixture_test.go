package e2e

import (
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twoway/twoway/internal/pgtest"
)

// A tcpRelay stands for a DNS name or a virtual address: it forwards each new connection to the current target.
type tcpRelay struct {
	address string

	mu      sync.Mutex
	target  string
	clients map[net.Conn]bool
}

func startRelay(t testing.TB, target string) *tcpRelay {
	r := &tcpRelay{target: target, clients: map[net.Conn]bool{}}
	r.address = r.addListener(t, io.Copy)
	return r
}

// addListener returns another address of the relay, whose connections use copyBytes.
func (r *tcpRelay) addListener(t testing.TB, copyBytes copyFunc) (address string) {
	return startTCPServer(t, func(client net.Conn) { r.forwardConnection(client, copyBytes) })
}

func (r *tcpRelay) forwardConnection(client net.Conn, copyBytes copyFunc) {
	r.mu.Lock()
	target := r.target
	r.clients[client] = true
	r.mu.Unlock()
	relayConnection(client, newDialer(target), copyBytes)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.clients, client)
}

// setTarget affects only new connections.
func (r *tcpRelay) setTarget(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
}

func (r *tcpRelay) closeConnections() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for client := range r.clients {
		_ = client.Close()
	}
}

// A replicatedRedis is a primary and its replica behind one address, without Sentinel.
type replicatedRedis struct {
	primary, replica *redis
	relay            *tcpRelay
}

// startRedisReplica adds a replica to primary, and a relay that points at primary.
func startRedisReplica(t testing.TB, primary *redis) *replicatedRedis {
	t.Helper()
	r := &replicatedRedis{primary: primary, replica: startRedis(t), relay: startRelay(t, primary.address)}
	r.startReplication()
	return r
}

// startReplication is needed again after either server has restarted.
func (r *replicatedRedis) startReplication() {
	r.primary.t.Helper()
	host, port, _ := net.SplitHostPort(r.primary.address)
	r.primary.waitForReply("OK", "config", "set", "repl-diskless-sync-delay", "0")
	r.primary.waitForReply("OK", "replicaof", "no", "one")
	r.replica.waitForReply("OK", "replicaof", host, port)
	r.waitForReplica()
}

func (r *replicatedRedis) waitForReplica() {
	r.primary.t.Helper()
	r.replica.waitForReply("master_link_status:up", "info", "replication")
	r.primary.waitForReply("state=online", "info", "replication")
}

func (r *replicatedRedis) url() string { return "redis://" + r.relay.address }

// failOver swaps the roles with FAILOVER, and then redirects the relay. Open connections stay on the former primary.
func (r *replicatedRedis) failOver() {
	r.primary.t.Helper()
	r.primary.waitForReply("OK", "failover")
	r.replica.waitForReply("role:master", "info", "replication")
	r.primary, r.replica = r.replica, r.primary
	r.relay.setTarget(r.primary.address)
	r.waitForReplica()
}

// sendCommand runs command on a server without a password, and returns the raw reply.
func (r *redis) sendCommand(command ...string) string {
	socket := dialAndWrite(r.t, r.address, strings.Join(slices.Concat(command, []string{"\r\nQUIT\r\n"}), " "))
	defer func() { _ = socket.Close() }()
	return strings.TrimSuffix(readUntilClosed(r.t, socket), "\r\n+OK\r\n")
}

// waitForReply repeats command until its reply contains text.
func (r *redis) waitForReply(text string, command ...string) {
	r.t.Helper()
	waitUntil(r.t, strings.Join(command, " ")+" returns "+text, func() bool {
		return strings.Contains(r.sendCommand(command...), text)
	})
}

// A replicatedPostgres is a primary and its synchronous streaming standby behind one address.
type replicatedPostgres struct {
	primary, standby *pgtest.Server
	relay            *tcpRelay
}

// startPostgresStandby adds a standby to primary, and a relay that points at primary.
func startPostgresStandby(t testing.TB, primary *pgtest.Server) *replicatedPostgres {
	t.Helper()
	p := &replicatedPostgres{primary: primary, relay: startRelay(t, primary.Address())}
	p.replaceStandby()
	return p
}

func (p *replicatedPostgres) replaceStandby() {
	p.standby = p.primary.StartStandby()
	p.primary.RequireSynchronousStandby()
}

func (p *replicatedPostgres) url() string {
	return strings.Replace(p.primary.URL(), p.primary.Address(), p.relay.address, 1)
}

// pointAtStandby closes all connections and sends new ones to the standby. restore closes none.
func (p *replicatedPostgres) pointAtStandby() (restore func()) {
	p.relay.setTarget(p.standby.Address())
	p.relay.closeConnections()
	return func() { p.relay.setTarget(p.primary.Address()) }
}

// failOver crashes the primary, redirects the relay, promotes the standby, and starts a new standby.
func (p *replicatedPostgres) failOver() {
	p.primary.Kill()
	p.primary = p.standby
	p.relay.setTarget(p.primary.Address())
	p.primary.Promote()
	p.replaceStandby()
}
