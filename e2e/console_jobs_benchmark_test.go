package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// measureJobPageScript navigates to hash. It returns the milliseconds until a frame renders the job's stages and the
// result of firstID in the first row.
const measureJobPageScript = `async (hash, firstID) => {
	const frame = () => new Promise(requestAnimationFrame);
	const start = performance.now();
	location.hash = hash;
	const isDrawn = () => document.querySelector('.job-stages li') && document.querySelector('td')?.innerText === firstID;
	while (!isDrawn()) await frame();
	await frame();
	return performance.now() - start;
}`

// BenchmarkConsoleWith100000JobResults draws the page of a job that has a stored result for all devices but its last.
// The devices connect in waves, which bounds the open files.
func BenchmarkConsoleWith100000JobResults(b *testing.B) {
	const deviceCount = 100_000
	g := startGateway(b, "")
	var csvFile strings.Builder
	csvFile.WriteString("id,token,label.site\n")
	for i := range deviceCount {
		id := fmt.Sprintf("pump-%05d", i)
		fmt.Fprintf(&csvFile, "%s,%s,field\n", id, getToken(id))
	}
	g.post("/devices", csvFile.String()).assertStatus(http.StatusOK)
	job := g.startSiteJob("field", `"timeout":"1m"`)
	const waveSize = 1000
	for first := 0; first < deviceCount; first += waveSize {
		var devices []*mqttClient
		end := min(first+waveSize, deviceCount-1)
		for i := first; i < end; i++ {
			reply := "true"
			if i == deviceCount-2 {
				reply = `{"error":"jammed"}`
			}
			device := g.connectDevice(fmt.Sprintf("pump-%05d", i), 0)
			device.serveCommands(func(*packets.Packet) string { return reply })
			devices = append(devices, device)
		}
		g.waitForField(job, "[counts.pending,counts.running]", fmt.Sprintf("[%d,0]", deviceCount-end))
		for _, device := range devices {
			device.close()
		}
	}
	g.post(job+"/cancel", "").assertStatus(http.StatusOK)
	time.Sleep(10 * time.Second) // lets the background writes of the history end

	tab := g.signInToConsole()
	steps := []struct{ name, query, firstID string }{
		{"job", "", "pump-00000"},
		{"last-failure", "&state=failed&code=device_error", "pump-99998"},
		{"last-skipped", "&state=skipped&code=cancelled", "pump-99999"},
	}
	totals := map[string]float64{}
	for b.Loop() {
		for _, step := range steps {
			hash := "#/job?id=" + strings.TrimPrefix(job, "/jobs/") + step.query
			totals[step.name] += must(strconv.ParseFloat(tab.evaluateScript(measureJobPageScript, hash, step.firstID), 64))
		}
	}
	for name, total := range totals {
		b.ReportMetric(total/float64(b.N), name+"-ms")
	}
}
