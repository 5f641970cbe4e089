package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// listAllCalls follows next to the last page.
func (g *gateway) listAllCalls(query string) (calls []gjson.Result) {
	g.t.Helper()
	for after := ""; ; {
		page := g.get("/calls?" + query + "&after=" + after).assertStatus(http.StatusOK)
		calls = append(calls, gjson.Get(page.body, "calls").Array()...)
		after = page.getField("next")
		if after == "" {
			return calls
		}
	}
}

func TestCallFiltersSelectCachedAndStoredCalls(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		f.addDevice("lamp", 1).serveCommands(echoPayload)
		f.registerDevices("valve")
		f.waitForField("/devices/lamp", "online", "true")
		app := f.withNewKey(`{"name":"app","role":"caller"}`)
		stored := f.post("/twoway/valve", `{"method":"stored","persistent":true}`, idempotencyKeyHeader, "order-1")
		f.post("/twoway/lamp", `{"method":"ordinary"}`).assertStatus(http.StatusOK)
		app.post("/twoway/lamp", `{"method":"keyed"}`, idempotencyKeyHeader, "order-1").assertStatus(http.StatusOK)
		waiting := f.postAsync("/twoway/valve", `{"method":"waiting","waitForDevice":true,"timeout":"5m"}`,
			idempotencyKeyHeader, "order-2")
		f.waitForField("/calls?method=waiting", "calls.#", "1")
		f.cancelCall(stored.getTransactionID()).assertStatus(http.StatusOK)

		ordinary := f.get("/calls?method=ordinary")
		createdAt := url.QueryEscape(ordinary.getField("calls.0.createdAt"))
		for query, expected := range map[string]string{
			"method=keyed":                                       "keyed",
			"persistent=true":                                    "stored",
			"persistent=false":                                   "waiting keyed ordinary",
			"idempotencyKey=order-1":                             "keyed stored",
			"idempotencyKey=order-1&device=lamp":                 "keyed",
			"idempotencyKey=order-2":                             "waiting",
			"job=unknown":                                        "",
			"since=" + createdAt:                                 "waiting keyed ordinary",
			"until=" + createdAt:                                 "stored",
			"endedAfter=0001-01-01T00:00:00+01:00":               "ordinary keyed stored",
			"endedAfter=" + ordinary.getField("calls.0.endedAt"): "keyed stored",
		} {
			var methods []string
			for _, call := range f.listAllCalls("limit=1&" + query) {
				methods = append(methods, call.Get("method").Str)
			}
			if actual := strings.Join(methods, " "); actual != expected {
				t.Errorf("%s listed %q, expected %q", query, actual, expected)
			}
		}
		f.withNewKey(`{"name":"valves","role":"viewer","devices":["valve"]}`).get("/calls?idempotencyKey=order-1").
			assertStatus(http.StatusOK, "calls.#.method", `["stored"]`)
		for _, query := range []string{"since=yesterday", "until=1", "endedAfter=", "persistent=maybe", "job=", "method="} {
			name, _, _ := strings.Cut(query, "=")
			f.get("/calls?" + query).assertStatus(http.StatusBadRequest).assertDetailContains(name)
		}
		f.get("/calls?endedAfter=" + createdAt + "&after=" + f.get("/calls?limit=1").getField("next")).
			assertStatus(http.StatusBadRequest)
		f.delete("/calls?device=valve").assertStatus(http.StatusOK, "cancelled", "1")
		waiting.wait().assertStatus(http.StatusConflict, "code", "cancelled")
	})
}

func TestPollingWithEndedAfterSeesEachCallOnce(t *testing.T) {
	t.Parallel()
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		const deviceCount, roundCount = 3, 30
		var callers sync.WaitGroup
		defer callers.Wait()
		for index := range deviceCount {
			id := fmt.Sprint("lamp-", index)
			f.addDevice(id, 1).serveCommands(echoPayload)
			f.waitForField("/devices/"+id, "online", "true")
			callers.Go(func() {
				for round := range roundCount {
					f.post("/twoway/"+id, `{"method":"stored","persistent":true}`)
					f.post("/twoway/"+id, newSlowCallBody("keyed"), idempotencyKeyHeader, fmt.Sprint(id, "/", round))
					f.post("/twoway/"+id, newSlowCallBody("ordinary"))
				}
			})
		}
		var ids []string
		endedAfter := time.Unix(0, 0).UTC()
		waitUntil(t, "every call has been listed", func() bool {
			for _, call := range f.listAllCalls("limit=7&endedAfter=" + endedAfter.Format(time.RFC3339Nano)) {
				id := call.Get("transactionId").Str
				endedAt, _ := time.Parse(time.RFC3339, call.Get("endedAt").Str)
				if slices.Contains(ids, id) || endedAt.Before(endedAfter) {
					t.Errorf("after %v, a repeated or earlier call was listed: %s", endedAfter, call.Raw)
				}
				ids = append(ids, id)
				endedAfter = endedAt
			}
			return len(ids) >= deviceCount*roundCount*3
		})
	})
}
