package e2e

import (
	"fmt"
	"net/http"
	"testing"
)

// assertProblems takes alternating device ids and expected problems. It checks that the device list, each of its
// filters and the device's diagnosis agree.
func (g *gateway) assertProblems(idsAndProblems ...string) {
	g.t.Helper()
	for i := 0; i < len(idsAndProblems); i += 2 {
		id := idsAndProblems[i]
		problem := idsAndProblems[i+1]
		g.waitForField("/devices/"+id, "problem", problem)
		response := g.get("/devices/" + id)
		if (response.getField("detail") == "") != (problem == "") {
			g.t.Errorf("detail must be set exactly when problem is: %s", response.body)
		}
		entryPath := fmt.Sprintf("devices.#(id==%q)", id)
		g.get("/devices").
			assertStatus(http.StatusOK, entryPath+".problem", problem, entryPath+".online", fmt.Sprint(problem == ""))
		for query, isListed := range map[string]bool{
			"online=true":             problem == "",
			"online=false":            problem != "",
			"problem=never_connected": problem == "never_connected",
			"problem=disconnected":    problem == "disconnected",
			"problem=not_subscribed":  problem == "not_subscribed",
			"problem=unavailable":     problem == "unavailable",
		} {
			response := g.get("/devices?" + query).assertStatus(http.StatusOK)
			if (response.getField(entryPath) != "") != isListed {
				g.t.Errorf("%s is %q, but ?%s returns %s", id, problem, query, response.body)
			}
		}
	}
}

// assertEveryProblemReported connects devices to owner, and checks their problems on owner and on the other nodes.
func assertEveryProblemReported(owner *gateway, others ...*gateway) {
	owner.registerDevices("absent", "deaf", "gone")
	owner.addDevice("fine", 1)
	connectMQTT(owner.t, owner.mqtt, withUsername(getToken("deaf")))
	owner.connectDevice("gone", 1).disconnect()
	for _, g := range append(others, owner) {
		g.assertProblems("absent", "never_connected", "deaf", "not_subscribed", "gone", "disconnected", "fine", "")
	}
}

func TestDeviceListReportsProblems(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	assertEveryProblemReported(g)
	g.get("/devices?problem=offline").assertStatus(http.StatusBadRequest).assertDetailContains("not_subscribed")
	g.get("/devices?problem=disconnected&online=true").assertStatus(http.StatusBadRequest).assertDetailContains("online")
}

func TestEveryNodeReportsTheSameProblems(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t, 3, "").getThreeNodes()
	assertEveryProblemReported(a, b)

	connectMQTT(t, b.mqtt, withUsername(getToken("deaf"))).disconnect()
	b.waitForFieldContaining("/devices/deaf", "lastDisconnect.reason", "DISCONNECT")
	c.assertProblems("deaf", "not_subscribed")

	first := connectMQTT(t, b.mqtt, withUsername(getToken("absent")))
	c.waitForField("/devices/absent", "problem", "not_subscribed")
	connectMQTT(t, a.mqtt, withUsername(getToken("absent")))
	first.disconnect()
	b.waitForFieldContaining("/devices/absent", "lastDisconnect.reason", "DISCONNECT")
	c.assertProblems("absent", "not_subscribed")

	a.kill()
	c.waitForField("/status", "nodes.#", "2")
	c.assertProblems("deaf", "disconnected", "fine", "disconnected")
}

func TestBrokerOutageIsReportedAsUnavailable(t *testing.T) {
	t.Parallel()
	g := launchGateway(t, "", "--broker", "mqtt://"+findFreeAddress())
	g.post("/devices", `[{"id":"lamp"},{"id":"pump","profile":"thingsboard"}]`).assertStatus(http.StatusOK)
	g.assertProblems("lamp", "unavailable", "pump", "never_connected")
}

func TestFiltersAndScopeCombineAcrossPages(t *testing.T) {
	t.Parallel()
	for name, g := range map[string]*gateway{"one node": startGateway(t, ""), "cluster": startCluster(t, 1, "").nodes[0]} {
		g.post("/devices", buildDeviceCSV(3000)).assertStatus(http.StatusOK)
		for _, n := range []int{3, 1003, 1004, 2003, 2993} {
			connectMQTT(t, g.mqtt, withUsername(getToken(formatDeviceID(n))))
			g.waitForField("/devices/"+formatDeviceID(n), "problem", "not_subscribed")
		}
		scoped := g.withNewKey(`{"name":"scoped","role":"viewer","devices":["*2993","*1003","*1005"]}`)
		for _, c := range []struct {
			*gateway
			query    string
			expected []int
		}{
			{g, "problem=not_subscribed", []int{3, 1003, 1004, 2003, 2993}},
			{g, "problem=not_subscribed&label=site:site-3", []int{3, 1003, 2003}},
			{g, "problem=not_subscribed&q=993", []int{2993}},
			{g, "problem=never_connected&q=993&label=site:site-93", []int{993, 1993}},
			{scoped, "problem=not_subscribed", []int{1003, 2993}},
			{scoped, "online=false", []int{1003, 1005, 2993}},
		} {
			var actual, expected []string
			for _, n := range c.expected {
				expected = append(expected, formatDeviceID(n))
			}
			for after, hasMore := "", true; hasMore; hasMore = after != "" {
				page := c.get("/devices?limit=1&after=" + after + "&" + c.query).assertStatus(http.StatusOK)
				after = page.getField("next")
				if page.getField("devices.#") != "0" {
					actual = append(actual, page.getField("devices.0.id"))
				}
			}
			if fmt.Sprint(actual) != fmt.Sprint(expected) {
				t.Errorf("%s, ?%s: got %v, expected %v", name, c.query, actual, expected)
			}
		}
	}
}
