package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// BenchmarkLabelScope measures keys with labels in a fleet that is all in one site, and of which 100 devices have a
// second label.
func BenchmarkLabelScope(b *testing.B) {
	for _, deviceCount := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(deviceCount), func(b *testing.B) {
			for b.Loop() {
				measureLabelScope(b, deviceCount)
			}
		})
	}
}

func measureLabelScope(b *testing.B, deviceCount int) {
	g := startGateway(b, "")
	importSite := func(site string) *pendingResponse {
		var file strings.Builder
		file.WriteString("id,label.site,label.group\n")
		for i := range deviceCount {
			fmt.Fprintf(&file, "%s,%s,%d\n", formatImportedID(i), site, i%(deviceCount/100))
		}
		return g.postAsync("/devices", file.String(), "Content-Type", "text/csv")
	}
	measure := func(unit string, operation func()) {
		startedAt := time.Now()
		operation()
		b.ReportMetric(time.Since(startedAt).Seconds()*1000, unit)
	}
	(<-importSite("berlin").response).checkStatus(http.StatusOK)
	lastDevice := "/devices/" + formatImportedID(deviceCount-1)

	var site *gateway
	measure("load-ms", func() {
		site = g.withSiteKey("berlin")
		site.waitForStatus(lastDevice, http.StatusOK)
	})
	group := g.withNewKey(`{"name":"group","role":"viewer","labels":{"site":"berlin","group":"7"}}`)
	measure("site-page-ms", func() { site.get("/devices?limit=100").assertStatus(http.StatusOK, "devices.#", "100") })
	measure("group-page-ms", func() { group.get("/devices?limit=100").assertStatus(http.StatusOK, "devices.#", "100") })

	move := importSite("paris")
	for g.get(lastDevice).getField("labels.site") != "paris" && !move.isDone() {
		time.Sleep(20 * time.Millisecond)
	}
	measure("access-after-import-ms", func() {
		waitUntil(b, "the key loses access", func() bool { return site.get(lastDevice).status != http.StatusOK })
	})
	measure("unavailable-ms", func() { site.waitForStatus(lastDevice, http.StatusForbidden) })
	(<-move.response).checkStatus(http.StatusOK)
}
