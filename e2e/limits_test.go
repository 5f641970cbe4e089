package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func (r *apiResponse) assertBusy(code string, fields ...string) *apiResponse {
	r.t.Helper()
	r.assertError(http.StatusTooManyRequests, code, "not_sent")
	if r.header.Get("Retry-After") == "" {
		r.t.Fatalf("the 429 response has no Retry-After header: %s", r.body)
	}
	return r.assertStatus(http.StatusTooManyRequests, fields...)
}

func TestDeviceQueueIsFIFOAndRejectsOverflow(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1, deviceQueue: 3}")
	lamp := g.addDevice("lamp", 1)
	release := g.holdPermit("lamp", lamp)
	g.post("/twoway/lamp", `{"method":"now","wait":0}`).
		assertBusy("device_busy", "limit", "1", "inFlight", "1", "waiting", "0")
	g.post("/oneway/lamp", `{"method":"soon","wait":"20ms"}`).assertBusy("device_busy")

	var calls []*pendingResponse
	for n := range 3 {
		calls = append(calls, g.postAsync("/twoway/lamp", newSlowCallBody(fmt.Sprint("waiter", n))))
		g.waitForField("/devices/lamp", "waiting", fmt.Sprint(n+1))
	}
	g.post("/twoway/lamp", newSlowCallBody("surplus")).
		assertBusy("device_busy", "waiting", "3").assertDetailContains("limits.deviceQueue")

	release()
	for n, call := range calls {
		lamp.reply(lamp.ack(lamp.nextCommand(fmt.Sprint("waiter", n))), fmt.Sprint(n))
		call.wait().assertReply(fmt.Sprint(n))
	}
	g.assertRoundTrip("lamp", lamp)
}

func TestCallWithWeightAboveLimitRunsExclusively(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	g.patch("/devices/lamp", `{"maxInFlight":2}`).assertStatus(http.StatusOK)
	release := g.holdPermit("lamp", lamp)
	heavy := g.postAsync("/twoway/lamp", `{"method":"update","weight":99,"timeout":"5m"}`)
	g.waitForField("/devices/lamp", "[inFlight,waiting]", "[1,1]")
	release()
	command := lamp.nextCommand("update")
	g.post("/twoway/lamp", `{"method":"m","wait":0}`).assertBusy("device_busy", "limit", "2", "inFlight", "2")
	lamp.reply(command, `1`)
	heavy.wait().assertReply(`1`)
}

func TestGlobalLimitsAreIndependent(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1, global: 2, oneway: 1, globalQueue: 1, bytes: 10KiB}")
	lamp, fan, pump := g.addDevice("lamp", 1), g.addDevice("fan", 1), g.addDevice("pump", 0)
	releaseLamp := g.holdPermit("lamp", lamp)
	waiter := g.postAsync("/twoway/lamp", newSlowCallBody("waiter"))
	g.waitForField("/status", "[inFlight,waiting,pending,devicesOnline]", "[1,1,1,3]")
	releaseFan := g.holdPermit("fan", fan) // the lamp's waiter holds no global permit

	g.post("/twoway/pump", `{"method":"m","wait":0}`).
		assertBusy("gateway_busy", "limit", "2", "inFlight", "2").assertDetailContains("limits.global")
	g.post("/twoway/pump", newSlowCallBody("m")).assertBusy("gateway_busy").assertDetailContains("limits.globalQueue")
	g.post("/oneway/pump", `{"method":"m","params":"`+strings.Repeat("x", 11<<10)+`"}`).
		assertBusy("gateway_busy").assertDetailContains("limits.bytes")
	g.post("/oneway/pump", newSlowCallBody("spin")).assertStatus(http.StatusAccepted)
	pump.nextCommand("spin")

	releaseFan()
	releaseLamp()
	large := strings.Repeat("x", 20<<10) // limits.bytes never rejects a reply
	lamp.reply(lamp.nextCommand("waiter"), large)
	waiter.wait().assertReply(large)
}

func TestRateAndKeyLimitsReturn429(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 0)
	limitedKey := g.withNewKey(`{"name":"narrow","role":"caller","maxInFlight":1}`)
	release := limitedKey.holdPermit("lamp", lamp)
	limitedKey.post("/twoway/lamp", newSlowCallBody("m")).assertBusy("rate_limited").assertDetailContains("maxInFlight")
	release()

	slow := g.withNewKey(`{"name":"slow","role":"caller","rate":0.001}`)
	slow.assertRoundTrip("lamp", lamp)
	slow.post("/twoway/lamp", newSlowCallBody("m")).assertBusy("rate_limited").assertDetailContains("slow")

	g.patch("/limits", `{"deviceRate":0.001}`).assertStatus(http.StatusOK)
	g.assertRoundTrip("lamp", lamp)
	g.post("/twoway/lamp", newSlowCallBody("m")).assertBusy("rate_limited").assertDetailContains("limits.deviceRate")
}

func TestCallerDisconnectCancelsQueuedCall(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	lamp := g.addDevice("lamp", 1)
	release := g.holdPermit("lamp", lamp)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("abandoned"))
	g.waitForField("/status", "waiting", "1")
	call.disconnect()
	g.waitForField("/status", "waiting", "0")
	release()
	g.assertRoundTrip("lamp", lamp)
}

func TestCallerDisconnectAfterSendHoldsPermitUntilReply(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	lamp := g.addDevice("lamp", 1)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("abandoned"))
	command := lamp.ack(lamp.nextMessage())
	call.disconnect()
	call.wait()
	g.post("/twoway/lamp", `{"method":"m","wait":"300ms"}`).assertBusy("device_busy", "inFlight", "1")
	lamp.reply(command, `1`)
	g.assertRoundTrip("lamp", lamp)
}

func TestPatchedLimitAppliesToQueuedCallsAndCancelsNothing(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	lamp := g.addDevice("lamp", 1)
	release := g.holdPermit("lamp", lamp)
	waiter := g.postAsync("/twoway/lamp", newSlowCallBody("waiter"))
	g.waitForField("/status", "waiting", "1")
	g.patch("/limits", `{"device":2}`).assertStatus(http.StatusOK)
	command := lamp.nextCommand("waiter")

	g.patch("/limits", `{"device":1}`).assertStatus(http.StatusOK)
	release()
	g.post("/twoway/lamp", `{"method":"m","wait":0}`).assertBusy("device_busy", "limit", "1", "inFlight", "1")
	lamp.reply(command, `1`)
	waiter.wait().assertReply(`1`)
}

func TestLimitResizeUnderLoadLosesNoCallOrPermit(t *testing.T) {
	t.Parallel()
	const callers, callsPerCaller = 12, 40
	g := startGateway(t, "")
	var commands atomic.Int32
	for _, id := range []string{"d0", "d1", "d2"} {
		g.addDevice(id, 1).serveCommands(func(command *packets.Packet) string {
			commands.Add(1)
			return echoPayload(command)
		})
	}
	var running sync.WaitGroup
	var finishedCount atomic.Int32
	for caller := range callers {
		running.Go(func() {
			defer finishedCount.Add(1)
			for n := range callsPerCaller {
				start := fmt.Sprintf(`{"method":"m","params":[%d,%d]`, caller, n)
				body := fmt.Sprintf(`%s,"weight":%d,"timeout":"1m"}`, start, 1+n%3)
				r := g.post(fmt.Sprint("/twoway/d", caller%3), body)
				if r.body != start+"}" {
					t.Errorf("call %s} returned %d %s", start, r.status, r.body)
				}
			}
		})
	}
	for n := 0; finishedCount.Load() < callers; n++ {
		g.patch("/limits", fmt.Sprintf(`{"device":%d,"global":%d}`, 1+n%5, 1+n%7)).assertStatus(http.StatusOK)
	}
	running.Wait()
	if actual := commands.Load(); actual != callers*callsPerCaller {
		t.Errorf("the devices received %d commands for %d calls", actual, callers*callsPerCaller)
	}
}

func TestLimitOverridesSurviveCrashUntilCleared(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 7}")
	g.get("/limits").
		assertStatus(http.StatusOK, "[device,deviceQueue,global,oneway,globalQueue,bytes,deviceRate,overrides]",
			"[7,64,10000,10000,50000,268435456,0,[]]")
	g.patch("/limits", `{"device":2,"bytes":"1MiB"}`).assertStatus(http.StatusOK)
	g.patch("/limits", `{"global":5,"device":0}`).assertStatus(http.StatusBadRequest).assertDetailContains("device")
	g.patch("/limits", `{"globl":5}`).assertStatus(http.StatusBadRequest).assertDetailContains(`"global"`)
	g.kill()

	g = g.restart()
	g.get("/limits").assertStatus(http.StatusOK, "[device,global,bytes,overrides]", `[2,10000,1048576,["bytes","device"]]`)
	g.patch("/limits", `{"device":null}`).assertStatus(http.StatusOK, "[device,overrides]", `[7,["bytes"]]`)
}
