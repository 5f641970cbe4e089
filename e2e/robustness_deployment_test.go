package e2e

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twoway/twoway/e2e/checker"
)

const (
	robustnessGlobalLimit    = 5
	robustnessAttemptTimeout = time.Second
)

// The profile small-id has ThingsBoard's 15-bit ids, whose own topics do not work on an external broker.
var robustnessConfig = fmt.Sprintf(`
shutdownGrace: 2s
limits: {global: %d}
persistent: {attempt: %v, replyGrace: 500ms, backoff: 500ms, maxQueued: 100}
schedules: {keepRuns: 100}
profiles:
  small-id:
    request: {topic: "small/{device}/request/{id}", body: '{"method":{method},"params":{params}}', ids: small}
    reply: {topic: "small/{device}/response/{id}"}
    presence: {topic: "small/{device}/status", online: online, offline: offline}
`, robustnessGlobalLimit, robustnessAttemptTimeout)

// A deployment is the running processes of a topology. Only the test's goroutine starts and stops them.
type deployment struct {
	topology
	nodes     []*deployedNode
	broker    *mosquitto // nil for the bundled broker
	provider  *identityProvider
	processes []*process // all that were started, for their logs

	// The rest is nil for a single node.
	cluster       *cluster
	redis         *replicatedRedis
	postgres      *replicatedPostgres
	postgresStall *sync.RWMutex // while it is locked, no byte passes between the nodes and PostgreSQL
}

// A deployedNode is a gateway across its restarts.
type deployedNode struct {
	atomic.Pointer[gateway]
	unhealthy        atomic.Bool  // a load balancer would have removed the node
	redisPartitioned *atomic.Bool // nil for a single node
}

func (d *deployment) startProcesses(t *testing.T) {
	d.provider = newIdentityProvider(t).start()
	d.trackProcess(d.provider.process)
	const oidcFormat = "oidc: {issuer: %q, clientId: console, audience: %q, keys: {operators: %s}}\n"
	config := robustnessConfig + fmt.Sprintf(oidcFormat, d.provider.Issuer, tokenAudience, checker.UserKeyName)
	brokerArgs := []string{"--mqtt", "127.0.0.1:0"}
	if d.externalBroker {
		d.broker = startMosquitto(t, "connection_messages false")
		d.trackProcess(d.broker.process)
		brokerArgs = []string{"--broker", d.broker.url()}
	}
	var databaseURL string
	if d.isClustered() {
		databaseURL = d.startStorage(t)
	}
	for range d.nodeCount {
		node := &deployedNode{}
		if d.isClustered() {
			redisAddress, partitioned := addPartitionListener(t, d.redis.relay)
			node.redisPartitioned = partitioned
			args := append([]string{"--redis", "redis://" + redisAddress, "--database", databaseURL}, brokerArgs...)
			node.Store(d.cluster.launchNode(config, args...))
		} else {
			node.Store(launchGateway(t, config, brokerArgs...))
		}
		d.nodes = append(d.nodes, node)
		d.trackProcess(node.Load().process)
	}
	for _, node := range d.nodes {
		node.Load().waitUntilReady()
	}
}

// startStorage starts Redis and PostgreSQL, each with a replica.
func (d *deployment) startStorage(t *testing.T) (databaseURL string) {
	d.cluster = newCluster(t)
	d.redis = startRedisReplica(t, d.cluster.redis)
	d.trackProcess(d.redis.primary.process)
	d.trackProcess(d.redis.replica.process)
	d.postgres = startPostgresStandby(t, d.cluster.postgres)
	d.postgresStall = new(sync.RWMutex)
	copyUnlessStalled := func(to io.Writer, from io.Reader) (int64, error) {
		return io.Copy(lockedWriter{to, d.postgresStall.RLocker()}, from)
	}
	relay := d.postgres.relay
	return strings.Replace(d.postgres.url(), relay.address, relay.addListener(t, copyUnlessStalled), 1)
}

// A lockedWriter holds lock during each write.
type lockedWriter struct {
	writer io.Writer
	lock   sync.Locker
}

func (w lockedWriter) Write(data []byte) (int, error) {
	w.lock.Lock()
	defer w.lock.Unlock()
	return w.writer.Write(data)
}

// trackProcess makes a failure save the output of p.
func (d *deployment) trackProcess(p *process) {
	p.quiet = true
	d.processes = append(d.processes, p)
}

// restartNodes starts nodes that have exited, and waits until they are ready.
func (d *deployment) restartNodes(nodes ...*deployedNode) {
	for _, node := range nodes {
		exited := node.Load()
		node.Store(runGateway(exited.t, exited.data, exited.args))
		d.trackProcess(node.Load().process)
	}
	for _, node := range nodes {
		node.Load().waitUntilReady()
	}
}

// chooseGateway returns a random node. An unhealthy node still gets a few requests, which it reads when it resumes.
func (d *deployment) chooseGateway(random *rand.Rand) *gateway {
	index := random.IntN(len(d.nodes))
	if choosePercent(random, 95) && d.nodes[index].unhealthy.Load() {
		index = (index + 1) % len(d.nodes)
	}
	return d.nodes[index].Load()
}

func (d *deployment) chooseBrokerAddress(random *rand.Rand) string {
	if d.externalBroker {
		return d.broker.address
	}
	return d.chooseGateway(random).mqtt
}

// addPartitionListener returns another address of relay. While partitioned is true it drops the bytes of its
// connections, and a connection that has lost any stays silent.
func addPartitionListener(t *testing.T, relay *tcpRelay) (address string, partitioned *atomic.Bool) {
	partitioned = new(atomic.Bool)
	copyUntilPartitioned := func(to io.Writer, from io.Reader) (int64, error) {
		buffer := make([]byte, 32<<10)
		for {
			n, readErr := from.Read(buffer)
			if partitioned.Load() {
				return io.Copy(io.Discard, from)
			}
			_, writeErr := to.Write(buffer[:n])
			if err := cmp.Or(readErr, writeErr); err != nil {
				return 0, err
			}
		}
	}
	return relay.addListener(t, copyUntilPartitioned), partitioned
}
