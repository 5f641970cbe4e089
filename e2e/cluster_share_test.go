package e2e

import (
	"fmt"
	"net/http"
	"testing"
)

func TestClusterLimitsKeyToItsShareOnAllNodesTogether(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, "limits: {global: 30, device: 20}")
	busyKey := c.nodes[0].withNewKey(`{"name":"busy","role":"caller"}`).key
	var calls []*pendingResponse
	for i, g := range c.nodes {
		id := fmt.Sprint("silent-", i)
		g.addDevice(id, 0)
		for range 15 {
			calls = append(calls, g.withAPIKey(busyKey).postAsync("/twoway/"+id, newSlowCallBody("get")))
		}
	}
	c.nodes[0].waitForField("/status", "[inFlight,waiting]", "[27,18]")
	for i, g := range c.nodes {
		id := fmt.Sprint("lamp-", i)
		lamp := g.addDevice(id, 1)
		g.assertRoundTrip(id, lamp)
		g.assertRoundTrip(id, lamp)
	}
	c.nodes[0].get("/status").assertStatus(http.StatusOK, "inFlight", "27")
	for i, g := range c.nodes {
		g.delete(fmt.Sprint("/devices/silent-", i)).assertStatus(http.StatusNoContent)
	}
	for _, call := range calls {
		call.wait()
	}
}
