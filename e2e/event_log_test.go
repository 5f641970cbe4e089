package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/twoway/twoway/client"
	"github.com/twoway/twoway/internal/eventlog"
)

// A logWatcher reads GET /events through the Go client.
type logWatcher struct {
	*client.Events
	t testing.TB
}

func (g *gateway) watchAfter(lastID string) *logWatcher {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), testTimeout)
	g.t.Cleanup(cancel)
	api := must(client.New(g.url, client.Options{Key: g.key}))
	g.t.Cleanup(api.Close)
	return &logWatcher{must(api.WatchAfter(ctx, "", lastID)), g.t}
}

// nextCallOrGap skips the other events.
func (w *logWatcher) nextCallOrGap() *client.Event {
	w.t.Helper()
	for {
		event, err := w.Next()
		if err != nil {
			w.t.Fatal(err)
		}
		if event.Call != nil || event.Gap != nil {
			return event
		}
	}
}

// assertEvents compares the next calls and gaps with expected, in the form of summarizeLogEvent.
func (w *logWatcher) assertEvents(expected ...string) (last *client.Event) {
	w.t.Helper()
	for i := range expected {
		last = w.nextCallOrGap()
		if actual := summarizeLogEvent(last); actual != expected[i] {
			w.t.Fatalf("event %d is %q, expected %q", i, actual, expected)
		}
	}
	return last
}

func summarizeLogEvent(event *client.Event) string {
	switch {
	case event.Gap != nil:
		return "gap " + event.Gap.Code
	case event.ID == "":
		return fmt.Sprint(event.Call.Method, " ", event.Call.State, " unlogged")
	}
	return fmt.Sprint(event.Call.Method, " ", event.Call.State)
}

// cancelNewCommand adds one entry to the event log.
func (g *gateway) cancelNewCommand(device, method, extraFields string) {
	g.t.Helper()
	g.delete("/calls/" + g.postPersistent(device, method, extraFields)).assertStatus(http.StatusOK)
}

func TestEventLogHasEveryKindOfEndOnceAndSurvivesACrash(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("asleep", "deleted")
	lamp := g.addDevice("lamp", 1)
	live := g.watchAfter("")
	startID := live.LastID()
	var logged []string
	assertLogged := func(summary string) {
		t.Helper()
		live.assertEvents(summary)
		logged = append(logged, summary)
	}

	call := g.postAsync("/twoway/lamp", `{"method":"keyed"}`, idempotencyKeyHeader, "1")
	lamp.reply(lamp.ack(lamp.nextMessage()), "1")
	call.wait().assertReply("1")
	assertLogged("keyed succeeded")
	g.post("/twoway/lamp", `{"method":"keyed"}`, idempotencyKeyHeader, "1").assertReply("1")

	call = g.postAsync("/twoway/lamp", `{"method":"late","timeout":"2s"}`, idempotencyKeyHeader, "2")
	command := lamp.ack(lamp.nextMessage())
	call.wait().assertStatus(http.StatusGatewayTimeout)
	assertLogged("late failed")
	lamp.reply(command, "2")
	assertLogged("late succeeded")

	g.post("/twoway/asleep", `{"method":"rejected"}`, idempotencyKeyHeader, "3")
	if event := live.nextCallOrGap(); event.ID != "" { // a rejection is stored only if the call was queued first
		logged = append(logged, "rejected failed")
	}
	g.post("/twoway/asleep", `{"method":"ordinary"}`)
	live.assertEvents("ordinary failed unlogged")
	g.cancelNewCommand("asleep", "cancel", "")
	assertLogged("cancel cancelled")
	g.postPersistent("asleep", "expire", `,"timeout":"100ms"`)
	assertLogged("expire failed")
	g.postPersistent("deleted", "delete", "")
	g.delete("/devices/deleted").assertStatus(http.StatusNoContent)
	assertLogged("delete failed")

	g.postAsync("/twoway/lamp", `{"method":"crash","timeout":"5m"}`, idempotencyKeyHeader, "4")
	lamp.nextMessage()
	g.kill()
	g = g.restart()
	g.watchAfter(live.LastID()).assertEvents("crash failed")
	g.watchAfter(startID).assertEvents(append(logged, "crash failed")...)
}

func TestReplayedEventsAreScopedAndRedacted(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp", "door")
	g.cancelNewCommand("door", "get", "")
	g.cancelNewCommand("lamp", "set", `,"params":"secret"`)
	g.cancelNewCommand("lamp", "get", `,"params":"secret"`)

	viewer := g.withNewKey(`{"name":"eyes","role":"viewer","devices":["lamp"]}`).watchAfter("0")
	if call := viewer.assertEvents("set cancelled", "get cancelled").Call; call.Params != nil {
		t.Errorf("a viewer gets the params %s", call.Params)
	}
	caller := g.withNewKey(`{"name":"app","role":"caller","devices":["lamp"],"methods":["get"]}`).watchAfter("0")
	if call := caller.assertEvents("get cancelled").Call; string(call.Params) != `"secret"` {
		t.Errorf("a caller gets the params %s", call.Params)
	}
	for _, id := range []string{"abc", "-1", "1.5", "9223372036854775808"} {
		g.get("/events", "Last-Event-ID", id).assertStatus(http.StatusBadRequest).assertDetailContains("Last-Event-ID")
	}
}

func TestExpiredEventIDGetsAGapFirst(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp")
	live := g.watchAfter("")
	g.cancelNewCommand("lamp", "first", "")
	firstID := live.assertEvents("first cancelled").ID
	g.cancelNewCommand("lamp", "second", "")
	secondID := live.assertEvents("second cancelled").ID
	g.cancelNewCommand("lamp", "third", "")
	g.stop()
	executeSQL(t, g.data, "UPDATE event_log SET event_time = event_time - 8 * 86400000000 WHERE position < 3")
	g = g.restart()

	waitUntil(t, "the entries have expired", func() bool {
		watcher := g.watchAfter(firstID)
		defer watcher.Close()
		return watcher.nextCallOrGap().Gap != nil
	})
	g.watchAfter(firstID).assertEvents("gap expired", "third cancelled")
	g.watchAfter(secondID).assertEvents("third cancelled")

	watch := startProcess(t, g.buildCLIEnv(), gatewayBinary, "watch", "--after", firstID)
	watch.waitForOutput(`gap +events after .*\n.*lamp +call +third cancelled`)
	g.stop()
	watch.waitForOutput(`add --after 3\d{6}\.`)
}

func TestOneKeyDoesNotEvictTheEventsOfAnother(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "events: {maxStored: 100KiB}")
	g.registerDevices("lamp")
	g.cancelNewCommand("lamp", "kept", "")
	flood := g.withNewKey(`{"name":"flood","role":"caller"}`)
	for i := range 4 {
		flood.cancelNewCommand("lamp", fmt.Sprint("flood", i), `,"params":"`+strings.Repeat("x", 60<<10)+`"`)
	}
	waitUntil(t, "only the last entry of the flood remains", func() bool {
		watcher := g.watchAfter("0")
		defer watcher.Close()
		return watcher.nextCallOrGap().Gap != nil &&
			summarizeLogEvent(watcher.nextCallOrGap()) == "kept cancelled" &&
			summarizeLogEvent(watcher.nextCallOrGap()) == "flood3 cancelled"
	})
}

func TestEventIDsSurviveMigrateAndAreDetectedAfterARestore(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("lamp")
	live := g.watchAfter("")
	g.cancelNewCommand("lamp", "before", "")
	beforeID := live.assertEvents("before cancelled").ID
	openID := g.postPersistent("lamp", "open", "")
	backupDirectory := t.TempDir()
	g.newCommand("backup", "--data", g.data, filepath.Join(backupDirectory, "gateway.db")).assertExitCode(0)
	g.cancelNewCommand("lamp", "after", "")
	afterID := live.assertEvents("after cancelled").ID
	g.stop()

	restored := startGateway(t, "", "--data", backupDirectory)
	restored.watchAfter(beforeID).assertEvents("open failed")
	for _, id := range []string{afterID, "9000000000"} {
		restored.watchAfter(id).assertEvents("gap unknown_id", "before cancelled", "open failed")
	}

	c := newCluster(t)
	assertMigrate(t, g.data, c.postgres.URL(), true)
	node := c.launchNode("", "--mqtt", "127.0.0.1:0").waitUntilReady()
	node.delete("/calls/" + openID).assertStatus(http.StatusOK)
	node.watchAfter(beforeID).assertEvents("after cancelled", "open cancelled")
	g.restart().watchAfter(afterID).assertEvents("open failed")
}

func TestStreamThatMovesBetweenNodesGetsEachEndOnce(t *testing.T) {
	t.Parallel()
	const callerCount, callsPerCaller, eventsPerStream = 8, 10, 8
	c := startCluster(t, 2, "")
	for i, node := range c.nodes {
		node.addDevice(fmt.Sprint("lamp", i), 1).serveCommands(echoPayload)
		c.nodes[1-i].postUntilSent(fmt.Sprint("/twoway/lamp", i), `{"method":"read"}`)
	}
	watcher := c.nodes[0].watchAfter("")
	var callers sync.WaitGroup
	defer callers.Wait()
	for i := range callerCount {
		callers.Go(func() {
			path := fmt.Sprint("/twoway/lamp", i%2)
			body := fmt.Sprintf(`{"method":"stored","timeout":"1m","persistent":%t}`, i/2%2 == 0)
			for range callsPerCaller {
				c.nodes[i/4].doRequest(t.Context(), http.MethodPost, path, body, idempotencyKeyHeader, rand.Text())
			}
		})
	}
	isSeen := map[string]bool{}
	for len(isSeen) < callerCount*callsPerCaller {
		event := watcher.nextCallOrGap()
		if event.Gap == nil && event.Call.Method == "read" {
			continue
		}
		position := must(eventlog.ParseID("id", event.ID)).Position()
		if position != int64(len(isSeen))+1 || isSeen[event.Call.TransactionID] {
			t.Fatalf("event %d is %+v, with the call %+v", len(isSeen)+1, event, event.Call)
		}
		isSeen[event.Call.TransactionID] = true
		if len(isSeen)%eventsPerStream == 0 {
			watcher.Close()
			watcher = c.nodes[len(isSeen)/eventsPerStream%2].watchAfter(watcher.LastID())
		}
	}
}

func TestReaderThatIsFarBehindTheEventLogMissesNothing(t *testing.T) {
	t.Parallel()
	const commandCount = 24
	g := startGateway(t, "events: {maxUnread: 64KiB}\nhttp: {writeTimeout: 1h}")
	g.registerDevices("lamp")
	stalled := g.watchAfter("")
	var expected []string
	for i := range commandCount {
		g.cancelNewCommand("lamp", fmt.Sprint("m", i), `,"params":"`+strings.Repeat("x", 256<<10)+`"`)
		expected = append(expected, fmt.Sprint("m", i, " cancelled"))
	}
	current := g.watchAfter("")
	g.cancelNewCommand("lamp", "last", "")
	current.assertEvents("last cancelled")
	stalled.assertEvents(append(expected, "last cancelled")...)
}
