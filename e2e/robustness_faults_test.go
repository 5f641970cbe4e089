package e2e

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite" // registers the driver "sqlite"

	"github.com/twoway/twoway/e2e/checker"
)

// A faultInjector starts a fault and returns once it has ended. It runs on the test's goroutine.
type faultInjector struct {
	name          string
	inject        func(*robustnessRun, *rand.Rand)
	appliesTo     func(topology) bool // nil for all topologies
	pausesProcess bool                // see checker.Fault
	resetsPermits bool
}

func isSingleNode(p topology) bool { return !p.isClustered() }

func hasExternalBroker(p topology) bool { return p.externalBroker }

var faultInjectors = []faultInjector{
	{name: "kill the gateway", inject: killNode, appliesTo: isSingleNode, resetsPermits: true},
	{name: "kill the gateway in a deletion", inject: killNodeInDeletion, appliesTo: isSingleNode, resetsPermits: true},
	{name: "kill a node", inject: killNode, appliesTo: topology.isClustered},
	{name: "pause a node", inject: pauseNode, pausesProcess: true},
	{name: "pause a node past its lease", inject: pauseNodePastLease, appliesTo: topology.isClustered,
		pausesProcess: true},
	{name: "restart each node", inject: restartEachNode, resetsPermits: true},
	{name: "wrap the small ids", inject: wrapSmallIDs, resetsPermits: true},
	{name: "restart Redis empty", inject: restartRedis, appliesTo: topology.isClustered},
	{name: "partition a node from Redis", inject: partitionNodeFromRedis, appliesTo: topology.isClustered},
	{name: "restart PostgreSQL", inject: restartPostgreSQL, appliesTo: topology.isClustered},
	{name: "fail over Redis", inject: failOverRedis, appliesTo: topology.isClustered},
	{name: "fail over PostgreSQL", inject: failOverPostgreSQL, appliesTo: topology.isClustered},
	{name: "point at the PostgreSQL standby", inject: pointAtPostgreSQLStandby, appliesTo: topology.isClustered},
	{name: "stall PostgreSQL", inject: stallPostgreSQL, appliesTo: topology.isClustered},
	{name: "stall the SQLite writer", inject: stallSQLiteWriter, appliesTo: isSingleNode},
	{name: "restart Mosquitto", inject: restartMosquitto, appliesTo: hasExternalBroker},
}

const (
	minCommandCount = 2500
	leaseDuration   = 8 * time.Second
	// storageStallDuration is long enough for a call that waits for the storage to violate its deadline.
	storageStallDuration = robustnessCallTimeout + clientTimeoutMargin
)

// injectFaults injects each applicable fault in a random order, and starts over until the run has minCommandCount.
func (r *robustnessRun) injectFaults() {
	random := r.newRandom("faults")
	for isDone := false; !isDone; {
		for _, index := range random.Perm(len(faultInjectors)) {
			injector := faultInjectors[index]
			if r.isSelected(injector.name, injector.appliesTo) {
				r.waitForReceipts(50 + random.IntN(100))
				r.injectFault(injector, random)
			}
		}
		isDone = len(r.copyHistory().Commands) >= minCommandCount || *robustnessFaults != "" || r.t.Failed()
	}
	r.waitForReceipts(200)
}

// isSelected is false once the run has failed, since further errors would bury the first.
func (r *robustnessRun) isSelected(faultName string, appliesTo func(topology) bool) bool {
	if r.t.Failed() {
		return false
	}
	return (appliesTo == nil || appliesTo(r.topology)) && must(regexp.MatchString(*robustnessFaults, faultName))
}

func (r *robustnessRun) injectFault(injector faultInjector, random *rand.Rand) {
	fault := checker.Fault{
		Name: injector.name, Start: r.now(),
		PausesProcess: injector.pausesProcess, ResetsPermits: injector.resetsPermits,
	}
	defer func() { appendEvent(r, &r.history.Faults, fault) }()
	injector.inject(r, random)
	fault.End = r.now()
	fault.UnavailableAt = r.waitForService()
}

// waitForReceipts allows testTimeout for each step, since the traffic is sparse on a slow machine.
func (r *robustnessRun) waitForReceipts(count int) {
	const maxStep = 50
	expectedCount := len(r.copyHistory().Receipts)
	for remaining := count; remaining > 0; remaining -= maxStep {
		step := min(remaining, maxStep)
		expectedCount += step
		waitUntil(r.t, fmt.Sprintf("devices have received %d more commands", step), func() bool {
			return len(r.copyHistory().Receipts) >= expectedCount
		})
	}
}

// waitForService waits until each node has completed a call to each device that has no downtime of its own.
// It returns the start of the last probe that got 503. A timeout proves nothing on a loaded machine.
func (r *robustnessRun) waitForService() (unavailableAt checker.Time) {
	var probes errgroup.Group
	var mu sync.Mutex
	deadline := time.Now().Add(testTimeout)
	for index, node := range r.nodes {
		for _, d := range r.listAllDevices() {
			if d.maxUptime != 0 {
				continue
			}
			client := r.newProbeClient(node.Load())
			probes.Go(func() error {
				for ; time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
					probe := client.sendCall(client.newProbeCommand(d))
					switch probe.Status {
					case http.StatusOK:
						return nil
					case http.StatusServiceUnavailable:
						mu.Lock()
						unavailableAt = max(unavailableAt, probe.Start)
						mu.Unlock()
					}
				}
				return fmt.Errorf("node %d did not reach %s within %v", index, d.id, testTimeout)
			})
		}
	}
	err := probes.Wait()
	if err != nil {
		r.t.Fatal(err)
	}
	return unavailableAt
}

func (r *robustnessRun) newProbeClient(g *gateway) *recordingClient {
	client := r.newClient(1e6 + r.probeCount.Add(1))
	client.gateway = g
	return client
}

func (c *recordingClient) newProbeCommand(d *simulatedDevice) *plannedCommand {
	command := c.newCommand(d)
	command.Key = adminKeyName
	command.Timeout = robustnessCallTimeout
	command.behavior = replyAtOnce
	return command
}

func killNode(r *robustnessRun, random *rand.Rand) {
	node := chooseElement(random, r.nodes)
	node.Load().kill()
	r.restartNodes(node)
}

func killNodeInDeletion(r *robustnessRun, random *rand.Rand) {
	r.waitForOperation("delete device")
	time.Sleep(chooseDuration(random, 0, 5*time.Millisecond))
	killNode(r, random)
}

// waitForOperation returns when the next traffic operation with that name starts.
func (r *robustnessRun) waitForOperation(name string) {
	started := make(chan struct{})
	signalStart := sync.OnceFunc(func() { close(started) })
	r.operationHook.Store(new(func(operationName string) {
		if operationName == name {
			signalStart()
		}
	}))
	defer r.operationHook.Store(nil)
	select {
	case <-started:
	case <-time.After(testTimeout):
		r.t.Fatalf("no operation %q started within %v", name, testTimeout)
	}
}

func pauseNode(r *robustnessRun, random *rand.Rand) {
	g := chooseElement(random, r.nodes).Load()
	g.signal(syscall.SIGSTOP)
	defer g.signal(syscall.SIGCONT)
	time.Sleep(chooseDuration(random, 100*time.Millisecond, 1500*time.Millisecond))
}

func pauseNodePastLease(r *robustnessRun, random *rand.Rand) {
	node := chooseElement(random, r.nodes)
	node.Load().signal(syscall.SIGSTOP)
	defer node.Load().signal(syscall.SIGCONT)
	r.waitForTakeover(node)
}

func partitionNodeFromRedis(r *robustnessRun, random *rand.Rand) {
	node := chooseElement(random, r.nodes)
	node.redisPartitioned.Store(true)
	defer node.redisPartitioned.Store(false)
	r.waitForTakeover(node)
	(&brokerFixture{gateway: node.Load()}).waitUntilUnready("Redis")
}

// waitForTakeover waits until the lease of failed has expired, and the other nodes have served calls without it.
func (r *robustnessRun) waitForTakeover(failed *deployedNode) {
	failed.unhealthy.Store(true)
	defer failed.unhealthy.Store(false)
	time.Sleep(leaseDuration)
	survivor := r.nodes[(slices.Index(r.nodes, failed)+1)%len(r.nodes)]
	survivor.Load().waitForField("/status", "nodes.#", fmt.Sprint(len(r.nodes)-1))
	r.waitForReceipts(30)
}

func restartEachNode(r *robustnessRun, _ *rand.Rand) {
	for _, node := range r.nodes {
		node.unhealthy.Store(true)
		node.Load().stop()
		r.restartNodes(node)
		node.unhealthy.Store(false)
	}
}

// wrapSmallIDs advances each 15-bit counter to 3 ids before its wraparound while all nodes are stopped, which
// replaces 32,767 calls. Devices discard their outstanding replies, since a reply that is a whole round late is a
// documented exception.
func wrapSmallIDs(r *robustnessRun, _ *rand.Rand) {
	for _, node := range r.nodes {
		node.Load().signal(syscall.SIGTERM)
	}
	for _, node := range r.nodes {
		code := node.Load().waitForExit()
		if code != 0 {
			r.t.Errorf("a node exited with code %d on SIGTERM", code)
		}
	}
	database := r.openDatabase()
	const advanceCounters = "UPDATE wire_ids SET reserved = ((reserved + 3) / 32767 + 1) * 32767 - 3"
	must(database.Exec(advanceCounters))
	_ = database.Close()
	for _, d := range r.devices {
		d.idRound.Add(1)
	}
	r.restartNodes(r.nodes...)
}

func (d *deployment) openDatabase() *sql.DB {
	if d.isClustered() {
		return must(sql.Open("pgx", d.postgres.primary.URL()))
	}
	return must(sql.Open("sqlite", filepath.Join(d.nodes[0].Load().data, "gateway.db")+"?_pragma=busy_timeout(60000)"))
}

func restartRedis(r *robustnessRun, _ *rand.Rand) {
	r.redis.primary.kill()
	r.redis.primary.restart()
	r.trackProcess(r.redis.primary.process)
	r.redis.startReplication()
}

func failOverRedis(r *robustnessRun, _ *rand.Rand) { r.redis.failOver() }

func restartPostgreSQL(r *robustnessRun, random *rand.Rand) {
	r.postgres.primary.Kill()
	time.Sleep(chooseDuration(random, 0, 2*time.Second))
	r.postgres.primary.Restart()
	r.postgres.standby.Restart() // otherwise commits wait up to 5 s for it to reconnect
}

func failOverPostgreSQL(r *robustnessRun, _ *rand.Rand) { r.postgres.failOver() }

func pointAtPostgreSQLStandby(r *robustnessRun, random *rand.Rand) {
	restore := r.postgres.pointAtStandby()
	defer restore()
	time.Sleep(chooseDuration(random, 500*time.Millisecond, 1500*time.Millisecond))
}

func stallPostgreSQL(r *robustnessRun, _ *rand.Rand) {
	r.postgresStall.Lock()
	defer r.postgresStall.Unlock()
	time.Sleep(storageStallDuration)
}

// stallSQLiteWriter holds the database's write lock, as a slow disk or a long transaction does.
func stallSQLiteWriter(r *robustnessRun, _ *rand.Rand) {
	database := r.openDatabase()
	defer func() { _ = database.Close() }() // rolls back
	must(database.Exec("BEGIN IMMEDIATE"))
	time.Sleep(storageStallDuration)
}

func restartMosquitto(r *robustnessRun, _ *rand.Rand) {
	r.broker.kill()
	r.broker.restart()
	r.trackProcess(r.broker.process)
}
