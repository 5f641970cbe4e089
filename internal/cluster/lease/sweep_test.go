package lease

import (
	"fmt"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/redistest"
)

// A scriptNode runs sync.lua directly, without a recovery window.
type scriptNode struct {
	t        *testing.T
	redis    *bus.Redis
	id       string
	sequence int64
}

func (n *scriptNode) runSync(request syncRequest) {
	n.t.Helper()
	n.sequence++
	request.Node = n.id
	request.Term = 1
	request.Sequence = n.sequence
	request.Join = n.sequence == 1
	request.Limits = "{}"
	if request.TTL == 0 {
		request.TTL = time.Minute.Milliseconds()
	}
	if _, err := runScript(n.redis, &request); err != nil {
		n.t.Fatal(err)
	}
}

// registerDevices reports presence for count devices, and acquires their ownership.
func (n *scriptNode) registerDevices(prefix string, count int, presence Presence) {
	n.t.Helper()
	devices := map[string]*deviceOp{}
	for i := range count {
		devices[fmt.Sprint(prefix, i)] = &deviceOp{DeviceUpdate: DeviceUpdate{Presence: &presence, Assign: true}}
	}
	n.runSync(syncRequest{Devices: devices})
}

func (n *scriptNode) formatEntryCounts() string {
	n.t.Helper()
	client, _ := n.redis.Client()
	counts := map[string]int64{}
	for _, name := range []string{"owners", presenceKey, "rates"} {
		count, err := client.Do(n.t.Context(), client.B().Hlen().Key(n.redis.Key(name)).Build()).AsInt64()
		if err != nil {
			n.t.Fatal(err)
		}
		counts[name] = count
	}
	return fmt.Sprint(counts)
}

// sweepUntil runs steps until the hashes have the expected sizes, and checks that a further pass keeps them.
func (n *scriptNode) sweepUntil(expected string, offlineTTL time.Duration) {
	n.t.Helper()
	const stepsPerPass = 20
	step := &sweepRequest{Count: 100, OfflineTTL: offlineTTL.Milliseconds()}
	matchCount := 0
	for deadline := time.Now().Add(30 * time.Second); matchCount < stepsPerPass; {
		n.runSync(syncRequest{Sweep: step, TTL: time.Second.Milliseconds()})
		actual := n.formatEntryCounts()
		if actual == expected {
			matchCount++
		} else if matchCount > 0 || time.Now().After(deadline) {
			n.t.Fatalf("Redis has %s, expected %s", actual, expected)
		}
		time.Sleep(time.Millisecond)
	}
}

func TestSweepDeletesOnlyStaleEntries(t *testing.T) {
	t.Parallel()
	redis := connectRedis(t, redistest.Start(t))
	for _, err := redis.Client(); err != nil; _, err = redis.Client() {
		time.Sleep(10 * time.Millisecond)
	}
	running, crashed := &scriptNode{t: t, redis: redis, id: "running"}, &scriptNode{t: t, redis: redis, id: "crashed"}
	running.registerDevices("online", 200, Presence{Since: 1})
	running.registerDevices("unsubscribed", 3, Presence{OfflineReason: "not subscribed", IsUnsubscribed: true})
	running.registerDevices("offline", 40, Presence{OfflineReason: "disconnected"})
	running.runSync(syncRequest{Rates: map[string]*rateOp{
		"refilled": {Rate: 1000, Count: 1}, "empty": {Rate: 0.001, Count: 1},
	}})
	crashed.registerDevices("orphan", 600, Presence{Since: 1})
	crashed.runSync(syncRequest{TTL: 1})

	running.sweepUntil("map[owners:243 presence:243 rates:1]", time.Hour)
	running.sweepUntil("map[owners:243 presence:203 rates:1]", 0)
	running.runSync(syncRequest{Leave: true})
	if actual, expected := running.formatEntryCounts(), "map[owners:0 presence:0 rates:1]"; actual != expected {
		t.Errorf("after the last node has left, Redis has %s, expected %s", actual, expected)
	}
}
