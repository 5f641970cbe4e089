package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/e2e/checker"
	"github.com/twoway/twoway/internal/base/timeutil"
)

// The shared limits during the floods. A key's allowance on one of three nodes, 30, exceeds the permits of all devices
// in deviceSpecs and the control calls together.
const (
	floodGlobalLimit      = 900
	floodGlobalQueueLimit = 1000
)

const (
	controlInterval = 100 * time.Millisecond
	// controlRoundCount is the number of control calls through each node while a flood is at its full size.
	controlRoundCount = 6
	// controlPaddingSize makes a control call need more of limits.bytes than a flood leaves free by chance.
	controlPaddingSize = 900_000
)

// selectFloodSizeMiB returns the unit of the floods' sizes. It is the default of limits.bytes, except under the race
// detector, which is too slow for that many bytes and multiplies RSS.
func selectFloodSizeMiB() int {
	if isRaceEnabled() {
		return 16
	}
	return 256
}

// selectBytesLimitMiB returns limits.bytes. The quarter that a flood leaves free must hold the other keys' pages of
// GET /calls, which have about 4 MiB each.
func selectBytesLimitMiB() int { return max(48, selectFloodSizeMiB()) }

// saturateGlobalLimit sends twice limits.global of unanswered calls at once, with two keys because one has only a
// share. The random traffic reaches that limit only by chance.
func (r *robustnessRun) saturateGlobalLimit() {
	var callers sync.WaitGroup
	for index := range 2 * robustnessGlobalLimit {
		client := r.newProbeClient(r.nodes[index%len(r.nodes)].Load())
		command := client.newProbeCommand(r.controlDevice)
		command.Key = []string{adminKeyName, "caller"}[index%2]
		command.behavior = replyNever
		callers.Go(func() { client.sendCall(command) })
	}
	callers.Wait()
}

// injectFloods raises the shared limits, and runs each applicable flood in a random order.
func (r *robustnessRun) injectFloods() {
	random := r.newRandom("floods")
	r.mu.Lock()
	r.history.GlobalLimitRaisedAt = r.now()
	r.mu.Unlock()
	limits := fmt.Sprintf(`{"global":%d,"globalQueue":%d,"deviceQueue":%[2]d,"bytes":"%[3]dMiB"}`,
		floodGlobalLimit, floodGlobalQueueLimit, selectBytesLimitMiB())
	r.newClient(0).sendAdminRequest(http.MethodPatch, "/limits", limits).assertStatus(http.StatusOK)
	idleMiB := map[*gateway]int{}
	for _, node := range r.nodes {
		g := node.Load()
		g.waitForField("/limits", "global", fmt.Sprint(floodGlobalLimit))
		idleMiB[g] = g.readResidentMiB()
	}
	for _, index := range random.Perm(len(floodInjectors)) {
		injector := floodInjectors[index]
		if r.isSelected(injector.name, injector.appliesTo) {
			r.injectFlood(injector, random, idleMiB)
		}
	}
}

func (r *robustnessRun) injectFlood(injector floodInjector, random *rand.Rand, idleMiB map[*gateway]int) {
	f := r.newFlood(random)
	defer f.stop()
	fault := checker.Fault{Name: injector.name, Start: r.now(), IsFlood: true}
	workers, ctx, stopWorkers := startWorkers()
	defer stopWorkers()
	roundCounts := make([]atomic.Int64, len(r.nodes))
	for index, node := range r.nodes {
		g := node.Load()
		workers.Go(func() { r.sendControlRequests(ctx, g, &roundCounts[index]) })
		if !isRaceEnabled() {
			peak := checker.MemoryPeak{Flood: injector.name, Node: g.url, IdleMiB: idleMiB[g]}
			workers.Go(func() { r.recordMemoryPeak(ctx, g, peak) })
		}
	}
	injector.start(f)
	for index := range roundCounts {
		roundCounts[index].Store(0)
	}
	for index := range roundCounts {
		waitUntil(r.t, "the control calls have ended", func() bool { return roundCounts[index].Load() >= controlRoundCount })
	}
	fault.End = r.now()
	appendEvent(r, &r.history.Faults, fault)
}

// sendControlRequests uses g as a well-behaved key does, until ctx is done.
func (r *robustnessRun) sendControlRequests(ctx context.Context, g *gateway, roundCount *atomic.Int64) {
	client := r.newProbeClient(g)
	for round := 0; ctx.Err() == nil; round++ {
		command := client.newProbeCommand(r.controlDevice)
		command.Key = "caller"
		command.Control = true
		switch round % controlRoundCount {
		case 1, 4:
			command.Keyed = true
		case 2:
			command.params = fmt.Sprintf(`[%s,"%s"]`, command.params, strings.Repeat("x", controlPaddingSize))
		}
		client.sendCall(command)
		switch round % controlRoundCount {
		case 0:
			client.openControlStream(command, "/events?device=")
		case 3:
			client.openControlStream(command, "/calls?limit=1&device=")
		}
		roundCount.Add(1)
		timeutil.Sleep(ctx, controlInterval)
	}
}

// openControlStream requests pathPrefix for the device of command, and records the status as a read of command.
func (c *recordingClient) openControlStream(command *plannedCommand, pathPrefix string) {
	ctx, cancel := context.WithTimeout(context.Background(), command.Timeout+clientTimeoutMargin)
	defer cancel()
	request := checker.Request{Key: command.Key, Node: c.gateway.url, Start: c.now()}
	g := c.gateway.withAPIKey(c.keys.findSecret(command.Key))
	response, err := g.openRequest(ctx, http.MethodGet, pathPrefix+command.Device, "")
	var problem []byte
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		request.Status = response.StatusCode
	}
	if request.Status >= http.StatusBadRequest {
		problem, _ = io.ReadAll(response.Body)
	}
	request.End = c.now()
	c.recordRequest(checker.Read, command.Name, request, gjson.ParseBytes(problem))
}
