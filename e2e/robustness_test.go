package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/e2e/checker"
)

var (
	robustnessSeed     = flag.Uint64("robustness.seed", 0, "run TestRobustness with this seed on every topology")
	robustnessDuration = flag.Duration("robustness.duration", 0, "run TestRobustness with fresh seeds for this long")
	robustnessFaults   = flag.String("robustness.faults", "", "inject only the faults whose names match this regexp")
)

// A topology is the set of processes that a robustness run starts.
type topology struct {
	name           string
	nodeCount      int
	externalBroker bool
	defaultSeed    uint64
}

var topologies = []topology{
	{name: "cluster-bundled", nodeCount: 3, defaultSeed: 1},
	{name: "cluster-mosquitto", nodeCount: 3, externalBroker: true, defaultSeed: 2},
	{name: "single-bundled", nodeCount: 1, defaultSeed: 3},
	{name: "single-mosquitto", nodeCount: 1, externalBroker: true, defaultSeed: 4},
}

func (p topology) isClustered() bool { return p.nodeCount > 1 }

// TestRobustness runs random traffic and faults against the binary, and checks the history: see docs/testing.md.
func TestRobustness(t *testing.T) {
	t.Parallel()
	deadline := time.Now().Add(*robustnessDuration)
	for round := 1; round == 1 || (time.Now().Before(deadline) && !t.Failed()); round++ {
		t.Run(fmt.Sprint("round-", round), func(t *testing.T) {
			for _, p := range topologies {
				t.Run(p.name, func(t *testing.T) {
					t.Parallel()
					runRobustness(t, p, chooseSeed(p))
				})
			}
		})
	}
}

func chooseSeed(p topology) uint64 {
	switch {
	case *robustnessSeed != 0:
		return *robustnessSeed
	case *robustnessDuration != 0:
		return 1 + rand.Uint64N(1e9)
	}
	return p.defaultSeed
}

// A robustnessRun is one seed on one topology.
type robustnessRun struct {
	*deployment
	t         *testing.T
	seed      uint64
	startTime time.Time
	devices   []*simulatedDevice
	keys      keyring

	controlDevice *simulatedDevice // not in devices, so it gets no random traffic

	violationReport string // one line for each violation

	draining      atomic.Bool // devices stay connected and reply at once
	disablingMu   sync.Mutex  // see disableDevice
	jobCreations  *semaphore.Weighted
	probeCount    atomic.Int64
	operationHook atomic.Pointer[func(operationName string)]

	mu       sync.Mutex
	history  checker.History
	commands map[string]*plannedCommand // by name
}

func runRobustness(t *testing.T, p topology, seed uint64) {
	r := &robustnessRun{
		deployment: &deployment{topology: p}, t: t, seed: seed, startTime: time.Now(),
		commands: map[string]*plannedCommand{}, jobCreations: semaphore.NewWeighted(maxJobCreations),
		history: checker.History{
			Clustered: p.isClustered(), ExternalBroker: p.externalBroker, GlobalLimit: robustnessGlobalLimit,
			AttemptTimeout: robustnessAttemptTimeout, DeviceLimits: map[string]int{}, Keys: map[string]checker.Key{},
			BytesLimitMiB: selectBytesLimitMiB(),
		},
	}
	t.Cleanup(r.reportFailure) // runs last, so it also sees a process that panics or races at shutdown
	backend := startReceiver(t)
	r.startProcesses(t)
	r.createInitialKeys()
	defer r.startBackends(backend)()
	defer r.startDevices()()
	r.waitForService()
	r.saturateGlobalLimit()
	r.createSchedule()
	stopHealthChecks := r.startHealthChecks()
	defer stopHealthChecks()
	stopTraffic := r.startTraffic()
	defer stopTraffic()
	r.injectFaults()
	r.injectFloods()
	stopTraffic()
	stopHealthChecks()
	r.drainQueues()
	r.checkSchedule()
	r.readFinalJobs()
	r.readFinalEnrollments()
	r.readFinalRecords()
	r.waitForEvents()
	r.checkHistory()
}

func (r *robustnessRun) now() checker.Time { return time.Since(r.startTime) }

// newRandom returns a generator that depends only on the seed and on streamName.
func (r *robustnessRun) newRandom(streamName string) *rand.Rand {
	var key [32]byte
	copy(key[:], fmt.Sprint(r.seed, "/", streamName))
	return rand.New(rand.NewChaCha8(key))
}

// appendEvent appends event to a list of r.history.
func appendEvent[T any](r *robustnessRun, list *[]T, event T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, event)
}

// copyHistory returns the events recorded so far.
func (r *robustnessRun) copyHistory() *checker.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	history := r.history // the lists are append-only
	history.Keys = maps.Clone(history.Keys)
	return &history
}

// startWorkers returns a group of goroutines, their context, and a function that cancels and awaits them.
func startWorkers() (workers *sync.WaitGroup, ctx context.Context, stop func()) {
	workers = new(sync.WaitGroup)
	ctx, cancel := context.WithCancel(context.Background())
	return workers, ctx, func() {
		cancel()
		workers.Wait()
	}
}

// A weighted is a value with its relative probability.
type weighted[T any] struct {
	weight int
	value  T
}

func chooseWeighted[T any](random *rand.Rand, choices []weighted[T]) T {
	total := 0
	for _, choice := range choices {
		total += choice.weight
	}
	remainder := random.IntN(total)
	return choices[slices.IndexFunc(choices, func(choice weighted[T]) bool {
		remainder -= choice.weight
		return remainder < 0
	})].value
}

func chooseElement[T any](random *rand.Rand, values []T) T { return values[random.IntN(len(values))] }

func chooseDuration(random *rand.Rand, minimum, maximum time.Duration) time.Duration {
	return minimum + time.Duration(random.Int64N(int64(maximum-minimum)))
}

func choosePercent(random *rand.Rand, percent int) bool { return random.IntN(100) < percent }
