package e2e

import (
	"crypto/rand"
	"net/http"
	"regexp"
	"testing"
)

// startTwoNodes launches two nodes with args. The device "lamp" is connected to the second, and echoes its commands.
func (c *cluster) startTwoNodes(args ...string) {
	c.t.Helper()
	for range 2 {
		c.launchNode("", append([]string{"--mqtt", "127.0.0.1:0"}, args...)...)
	}
	c.waitUntilReady().nodes[1].addDevice("lamp", 1).serveCommands(echoPayload)
}

// postKeyedCall calls "lamp" with a new idempotency key, which needs Redis and a writable database.
func (g *gateway) postKeyedCall() *apiResponse {
	return g.post("/twoway/lamp", `{"method":"get","timeout":"2s"}`, idempotencyKeyHeader, rand.Text())
}

func (c *cluster) waitForKeyedCalls() {
	c.t.Helper()
	for _, g := range c.nodes {
		successCount := 0
		waitUntil(c.t, "10 consecutive keyed calls succeed", func() bool {
			successCount++
			if g.postKeyedCall().status != http.StatusOK {
				successCount = 0
			}
			return successCount == 10
		})
	}
}

func TestClusterReconnectsAfterRedisFailoverWithoutSentinel(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	servers := startRedisReplica(t, c.redis)
	c.startTwoNodes("--redis", servers.url())
	for range 2 {
		servers.failOver()
		servers.replica.waitForReply("*0", "pubsub", "shardchannels")
		c.waitUntilReady().waitForKeyedCalls()
	}
}

func TestClusterUsesOnlyWritablePostgres(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	servers := startPostgresStandby(t, c.postgres)
	c.startTwoNodes("--database", servers.url())
	a, b := c.nodes[0], c.nodes[1]
	postUnlock := func() *apiResponse {
		return a.post("/twoway/lamp", newSlowCallBody("unlock"), idempotencyKeyHeader, "k")
	}
	transactionID := postUnlock().assertStatus(http.StatusOK).getTransactionID()
	caller := a.withNewKey(`{"name":"caller","role":"caller"}`)

	restore := servers.pointAtStandby()
	for _, g := range c.nodes {
		waitUntil(t, "the error names the read-only server", func() bool {
			return isReadOnlyError(g.post("/keys", `{"name":"new","role":"caller"}`))
		})
		g.postKeyedCall().assertStatus(http.StatusServiceUnavailable)
		g.post("/twoway/lamp", newSlowCallBody("get")).assertStatus(http.StatusOK)
	}
	restore()
	c.waitForKeyedCalls()

	servers.failOver()
	c.waitForKeyedCalls()
	// pgx verifies only a connection that has been idle for a second, so a pool may still hold a broken one.
	var repeat *apiResponse
	waitUntil(t, "the repeat reaches the database", func() bool {
		repeat = postUnlock()
		return repeat.status != http.StatusServiceUnavailable
	})
	replayedID := repeat.assertStatus(http.StatusOK).getTransactionID()
	if replayedID != transactionID {
		t.Errorf("the repeat after the promotion has transaction id %s, expected %s", replayedID, transactionID)
	}

	// In this switchover the former primary becomes read-only, and keeps its connections open.
	servers.primary.SetParameter("default_transaction_read_only", "on")
	servers.standby.Promote()
	servers.standby.SetParameter("synchronous_standby_names", "")
	servers.relay.setTarget(servers.standby.Address())
	c.waitForKeyedCalls()
	waitUntil(t, "the key is deleted", func() bool { return a.delete("/keys/caller").status == http.StatusNoContent })
	waitUntil(t, "the other node rejects the key", func() bool {
		return b.withAPIKey(caller.key).get("/status").status == http.StatusUnauthorized
	})
}

func isReadOnlyError(response *apiResponse) bool {
	return response.status == http.StatusServiceUnavailable && readOnlyPattern.MatchString(response.body)
}

var readOnlyPattern = regexp.MustCompile(`read.only`)
