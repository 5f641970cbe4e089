package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
)

const listMethodsScript = "() => [...document.querySelectorAll('.calls td:nth-child(3)')].map((e) => e.textContent)"

func TestConsolePagesAndFiltersCalls(t *testing.T) {
	const longID = "shellyplus1pm-a8032ab10001-in-the-second-basement-of-building-seven"
	g := startGateway(t, "")
	g.registerDevices(longID)
	door := g.addDevice("door", 1)
	slow := g.postAsync("/twoway/door", `{"method":"slow","timeout":"5m"}`)
	command := door.ack(door.nextMessage())
	postCalls := func(from, to int) {
		for index := from; index < to; index++ {
			g.post("/twoway/"+longID, fmt.Sprintf(`{"method":"m%d"}`, index)).assertStatus(http.StatusConflict)
		}
	}
	postCalls(0, 60)
	door.reply(command, `{"error":"jammed"}`)
	slow.wait().assertStatus(http.StatusBadGateway)

	tab := g.signInToConsole().waitForText(".shortlist li:first-child", "slow").activateControl("Calls").
		waitForText("tbody tr:first-child", "slow").waitForText(".badge", "Live")
	postCalls(60, 70) // the second page follows the rows that are shown, and not those that were loaded
	tab.waitForText("tbody tr:first-child", "m69").waitForCount("tbody tr", 50).saveScreenshots("calls")
	methods := tab.evaluateScript(listMethodsScript)
	tab.activateControl("Next").waitForCount("tbody tr", 21).reload().waitForText("footer", "Page 2 · 21 calls")
	methods += "," + tab.evaluateScript(listMethodsScript)
	var expected []string
	for index := 69; index >= 0; index-- {
		expected = append(expected, fmt.Sprint("m", index))
	}
	if methods != strings.Replace(strings.Join(expected, ","), "m59", "slow,m59", 1) {
		t.Errorf("the pages list %s, expected each call once, in order of ending", methods)
	}
	tab.activateControl("m0").waitForText(".record", "Not sent", longID).activateControl("← Calls").
		waitForText("footer", "Page 2").activateControl("Previous").waitForText("tbody tr:first-child", "m69")

	tab.fillField("[name=device]", "door").pressKeys(kb.Enter).waitForCount("tbody tr", 1).
		setOption("[name=state]", "succeeded").waitForText(".empty", "No calls match").reload().
		waitForText(".empty", "No calls match").activateControl("Clear filters").waitForCount("tbody tr", 50)
	tab.fillField("[name=method]", "m7").pressKeys(kb.Enter).waitForCount("tbody tr", 1).
		setOption("[name=before]", "2020-01-01T00:00").waitForText(".empty", "No calls match")
}

func BenchmarkConsoleCallsWith100000Records(b *testing.B) {
	g := startGateway(b, "")
	var csvFile strings.Builder
	csvFile.WriteString("id,label.site\n")
	for index := range 1000 {
		fmt.Fprintf(&csvFile, "pump-%d,berlin\n", index)
	}
	g.post("/devices", csvFile.String()).assertStatus(http.StatusOK)
	const command = `{"labels":{"site":"berlin"},"method":"start","persistent":true,"timeout":"1ms"}`
	for range 100 {
		g.post("/batch", command).assertStatus(http.StatusOK)
		g.waitForField("/status", "queued", "0")
	}
	tab := g.signInToConsole()
	const measureScript = `async (hash) => {
		const start = performance.now();
		location.hash = hash;
		while (document.querySelectorAll('.calls tbody tr').length < 50) await new Promise(requestAnimationFrame);
		return performance.now() - start;
	}`
	totals := map[string]float64{}
	for b.Loop() {
		for name, query := range map[string]string{"all": "", "failed": "state=failed", "device": "device=pump-7"} {
			milliseconds := tab.navigateTo("#/limits").evaluateScript(measureScript, "#/calls?"+query)
			totals[name] += must(strconv.ParseFloat(milliseconds, 64))
		}
	}
	for name, total := range totals {
		b.ReportMetric(total/float64(b.N), name+"-ms")
	}
}

func TestConsoleFindsRecordAndCancelsCommand(t *testing.T) {
	g := startGateway(t, "")
	g.registerDevices("valve")
	const body = `{"method":"%s","params":{"n":12345678901234567890},"persistent":true}`
	id := g.post("/twoway/valve", fmt.Sprintf(body, "open")).assertStatus(http.StatusAccepted).getTransactionID()
	g.post("/twoway/valve", fmt.Sprintf(body, "close")).assertStatus(http.StatusAccepted)
	proxy := g.startLossyProxy()
	tab := proxy.signInToConsole("404").waitForText(".tile", "Queued\n2").activateControl("Calls").
		fillField("[name=transactionId]", "00000000-0000-0000-0000-000000000000").pressKeys(kb.Enter).
		waitForText(".notice", "No record of this call").goBack()
	tab.fillField("[name=transactionId]", " "+id).pressKeys(kb.Enter).
		waitForText(".record", "Queued: not sent yet", "12345678901234567890").saveScreenshots("call-record")
	proxy.dropResponses("", "/calls")
	tab.waitForText(".notice", "could not be read", "as of").waitForCount(".record .badge", 0)
	proxy.dropResponses(http.MethodDelete, "/calls")
	tab.activateControl("Cancel command").waitForText("dialog", "1 device").activateControl("Cancel command").
		waitForText("dialog", "This may have happened")
	proxy.restore()
	tab.activateControl("Cancel command").waitForCount("dialog", 0).waitForText(".record .badge", "Cancelled")

	viewer := g.withNewKey(`{"name":"wall","role":"viewer"}`)
	tab.activateControl("Sign out").signIn(viewer.key).navigateTo("#/calls?state=queued").waitForText("td", "close").
		waitForCount("tbody button", 0).activateControl("Sign out").signIn(adminKey)
	tab.activateControl("Cancel command").waitForText("dialog", "close").activateControl("Cancel command").
		waitForText(".empty", "No calls match")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#.state", `["cancelled","cancelled"]`)
}

func TestConsoleLatencyAgreesWithRecords(t *testing.T) {
	g := startGateway(t, "")
	pump := g.addDevice("pump", 1)
	tab := g.signInToConsole()
	call := g.postAsync("/twoway/pump", `{"method":"start","timeout":"5m"}`)
	command := pump.ack(pump.nextMessage())
	time.Sleep(103 * time.Millisecond) // the latency to measure
	pump.reply(command, "{}")
	record := g.get("/calls/" + call.wait().assertStatus(http.StatusOK).getTransactionID())
	parseTime := func(field string) time.Time { return must(time.Parse(time.RFC3339, record.getField(field))) }
	milliseconds := parseTime("endedAt").Sub(parseTime("createdAt")).Seconds() * 1000
	tab.waitUntil(`async (json, expected) => {
		const { estimateLatency } = await import('./console/lib/monitor.js');
		const status = JSON.parse(json);
		const { median, p99 } = estimateLatency(status, status.totals.latency);
		return [median, p99].every((actual) => Math.abs(actual / expected - 1) < 0.035);
	}`, g.get("/status").body, fmt.Sprint(milliseconds))
}

func TestConsoleLimitsFollowChangesAndLostResponses(t *testing.T) {
	g := startGateway(t, "")
	proxy := g.startLossyProxy()
	const hasValue = "(name, value) => document.querySelector(`[name=${name}]`).value === value"
	tab := proxy.signInToConsole().navigateTo("#/limits").fillField("[name=device]", "2")
	g.patch("/limits", `{"global":77,"device":9}`).assertStatus(http.StatusOK)
	tab.waitUntil(hasValue, "global", "77").waitForText(".limit", "Changed elsewhere to 9").
		waitUntil(hasValue, "device", "2").saveScreenshots("limits")

	proxy.dropRequests(http.MethodPatch, "/limits")
	tab.activateControl("Save changes").waitForText(".notice", "no effect so far")
	proxy.dropResponses("", "")
	tab.fillField("[name=bytes]", "65536KiB").activateControl("Save changes").
		waitForText(".notice", "This may have happened", "These are the values as of").
		waitForText("button", "Check the outcome") // otherwise the form's own check could follow the restore
	g.waitForField("/limits", "[device,global,bytes]", "[2,77,67108864]")
	proxy.restore()
	tab.activateAndWaitForText("Check the outcome", ".toast", "Saved").waitForCount(".notice", 0)

	tab.navigateTo("#/overview").waitForText(".tile", "0 calls in").saveScreenshots("overview")
	proxy.dropRequests("", "")
	tab.waitForCount(".tiles.stale", 1).waitForText(".heading", "as of").saveScreenshots("overview-outage")
}
