package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// measureRenderScript navigates to hash, or types query into the search field. It returns the milliseconds until a
// frame renders a table whose first cell is firstID.
const measureRenderScript = `async (hash, query, firstID) => {
	const frame = () => new Promise(requestAnimationFrame);
	const start = performance.now();
	if (query) {
		const search = document.querySelector('[name=q]');
		search.value = query;
		search.dispatchEvent(new Event('input', { bubbles: true }));
	} else {
		location.hash = hash;
	}
	while (document.querySelector('td')?.textContent !== firstID) await frame();
	await frame();
	return performance.now() - start;
}`

func BenchmarkConsoleWith100000Devices(b *testing.B) {
	g := startGateway(b, "")
	var csvFile strings.Builder
	csvFile.WriteString("id,name,label.site\n")
	for i := range 100_000 {
		fmt.Fprintf(&csvFile, "pump-%05d,Pump number %d,site-%d\n", i, i, i%1000)
	}
	g.post("/devices", csvFile.String()).assertStatus(http.StatusOK)
	token := g.post("/devices/pump-99998/token", "").assertStatus(http.StatusOK).getField("token")
	connectMQTT(b, g.mqtt, withUsername(token))
	tab := g.signInToConsole()
	steps := []struct{ name, hash, query, firstID string }{
		{"list", "#/devices", "", "pump-00000"},
		{"search", "", "number 99999", "pump-99999"},
		{"label", "#/devices?label=site:site-999", "", "pump-00999"},
		{"unsubscribed", "#/devices?show=not_subscribed", "", "pump-99998"},
	}
	totals := map[string]float64{}
	for b.Loop() {
		for _, step := range steps {
			milliseconds := tab.evaluateScript(measureRenderScript, step.hash, step.query, step.firstID)
			totals[step.name] += must(strconv.ParseFloat(milliseconds, 64))
		}
	}
	for name, total := range totals {
		b.ReportMetric(total/float64(b.N), name+"-ms")
	}
}
