package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
)

// A jobFleet is the native devices of one site. It counts their commands, and holds their replies until released.
type jobFleet struct {
	t   testing.TB
	ids []string

	mu            sync.Mutex
	commandCounts map[string]int    // by device
	replies       map[string]string // by device; the default is "true", and "" is no reply
	isHolding     bool
	heldReplies   []func()
	maxHeldCount  int
}

func (g *gateway) registerJobFleet(site string, count int) *jobFleet {
	g.t.Helper()
	return &jobFleet{
		t: g.t, ids: g.registerSite(site, count), commandCounts: map[string]int{}, replies: map[string]string{},
	}
}

func (f *jobFleet) connectDevices(g *gateway, ids ...string) {
	f.t.Helper()
	for _, id := range ids {
		device := g.connectDevice(id, 1)
		go func() {
			for command := range device.messages {
				device.ack(command)
				f.handleCommand(id, func(payload string) { device.reply(command, payload) })
			}
		}()
	}
}

func (f *jobFleet) handleCommand(id string, reply func(payload string)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.commandCounts[id]++
	payload, isSet := f.replies[id]
	switch {
	case f.isHolding:
		f.heldReplies = append(f.heldReplies, func() { reply("true") })
		f.maxHeldCount = max(f.maxHeldCount, len(f.heldReplies))
	case !isSet:
		reply("true")
	case payload != "":
		reply(payload)
	}
}

func (f *jobFleet) setReply(id, payload string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replies[id] = payload
}

// setHolding sends the replies that are held, and sets whether later ones are.
func (f *jobFleet) setHolding(isHolding bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, reply := range f.heldReplies {
		reply()
	}
	f.heldReplies = nil
	f.isHolding = isHolding
}

func (f *jobFleet) getCommandCounts() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.commandCounts)
}

// waitForDeviceCount waits until expected devices have received a command, and fails if more have.
func (f *jobFleet) waitForDeviceCount(expected int) {
	f.t.Helper()
	waitUntil(f.t, fmt.Sprint(expected, " devices have a command"), func() bool {
		return len(f.getCommandCounts()) >= expected
	})
	if counts := f.getCommandCounts(); len(counts) != expected {
		f.t.Fatalf("%d devices have a command, expected %d: %v", len(counts), expected, counts)
	}
}

func (f *jobFleet) assertMaxHeldCount(expected int) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.maxHeldCount != expected {
		f.t.Errorf("at most %d commands were open at once, expected %d", f.maxHeldCount, expected)
	}
}

// assertMatchesResults checks that a device has received one command if its result is not not_sent, and otherwise none.
func (f *jobFleet) assertMatchesResults(g *gateway, jobPath string) {
	f.t.Helper()
	expected := map[string]int{}
	results := gjson.Get(g.get(jobPath+"/results?limit=1000").assertStatus(http.StatusOK).body, "results").Array()
	for _, result := range results {
		if result.Get("delivery").String() != "not_sent" {
			expected[result.Get("device").String()]++
		}
	}
	if actual := f.getCommandCounts(); !maps.Equal(actual, expected) {
		f.t.Errorf("the devices received %v, and the results say %v", actual, expected)
	}
}

// startSiteJob creates a job for the devices of site, and returns its path. fields are further JSON members.
func (g *gateway) startSiteJob(site, fields string) (jobPath string) {
	g.t.Helper()
	body := fmt.Sprintf(`{"labels":{"site":%q},"method":"set",%s}`, site, fields)
	return "/jobs/" + g.post("/jobs", body).assertStatus(http.StatusCreated).getField("id")
}

// jobSummary is the gjson path of a job's state and its counts of pending, running, succeeded, failed and skipped.
const jobSummary = "[state,counts.pending,counts.running,counts.succeeded,counts.failed,counts.skipped]"

// findJobLeader returns the node that runs the cluster's open jobs, and another one.
func (c *cluster) findJobLeader() (leader, follower *gateway) {
	c.t.Helper()
	waitUntil(c.t, "a node runs the jobs", func() bool {
		for i, node := range c.nodes {
			if node.getMetric("twoway_jobs_open") != "0" {
				leader = node
				follower = c.nodes[(i+1)%len(c.nodes)]
			}
		}
		return leader != nil
	})
	return leader, follower
}

// runOnNodeAndJobFollower runs test on one node, and on the node of a cluster that does not run its jobs.
func runOnNodeAndJobFollower(t *testing.T, config string, test func(*testing.T, *gateway)) {
	t.Run("node", func(t *testing.T) {
		t.Parallel()
		test(t, startGateway(t, config))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		_, follower := startJobCluster(t, config)
		test(t, follower)
	})
}

// startJobCluster starts two nodes, and tells them apart with a job that it cancels.
func startJobCluster(t *testing.T, config string) (leader, follower *gateway) {
	t.Helper()
	c := startCluster(t, 2, config)
	c.nodes[0].registerSite("election", 1)
	jobPath := c.nodes[0].startSiteJob("election", `"name":"election"`)
	leader, follower = c.findJobLeader()
	follower.post(jobPath+"/cancel", "").assertStatus(http.StatusOK)
	return leader, follower
}
