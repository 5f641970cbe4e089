package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// limitFileSize makes the gateway's writes beyond size bytes of any file fail, as on a full disk.
func (g *gateway) limitFileSize(size uint64) {
	g.t.Helper()
	limit := unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}
	if err := unix.Prlimit(g.cmd.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil); err != nil {
		g.t.Fatal(err)
	}
}

func TestOverloadFullDiskRejectsNewCommandsAndPreservesAccepted(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("valve")
	g.addDevice("lamp", 1).serveCommands(echoPayload)
	g.limitFileSize(2 << 20)
	var accepted []string
	waitUntil(t, "the disk is full", func() bool {
		response := g.post("/twoway/valve",
			fmt.Sprintf(`{"method":"m%d","persistent":true,"params":%q}`, len(accepted), strings.Repeat("x", 64<<10)))
		if response.status == http.StatusAccepted {
			accepted = append(accepted, response.getTransactionID())
			return false
		}
		response.assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
		return true
	})
	g.limitFileSize(0)
	g.post("/twoway/lamp", unlockCallBody, idempotencyKeyHeader, "k").
		assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
	g.post("/twoway/lamp", unlockCallBody).assertStatus(http.StatusOK)
	g.connectDevice("valve", 1)
	g.waitForOutput("stored commands are held up")
	g.kill()

	g = g.restart()
	valve := g.connectDevice("valve", 1)
	command := valve.ack(valve.nextCommand("m0"))
	// A reply that cannot be stored stays in memory until a write succeeds.
	g.limitFileSize(0)
	valve.reply(command, "1")
	g.waitForOutput("stored commands are held up")
	g.limitFileSize(unix.RLIM_INFINITY)
	for i := 1; i < len(accepted); i++ {
		valve.reply(valve.ack(valve.nextCommand(fmt.Sprint("m", i))), "1")
	}
	for _, id := range accepted {
		g.waitForCompletion(id).assertStatus(http.StatusOK, "state", "succeeded", "attempts", "1")
	}
	g.assertNoOtherCommand("valve", valve)
}
