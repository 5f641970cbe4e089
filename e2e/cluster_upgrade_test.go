package e2e

import (
	"context"
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/rueidis"
)

// These describe a cluster of the release that had no protocol version.
const (
	legacyDumpPath      = "testdata/format-1/postgres/dump.sql"
	legacySchemaVersion = 3
	legacyLeaseTTL      = 8 * time.Second
	legacyLeaseFormat   = `{"term":1,"turn":7,"expires":%d,"version":0,"pools":{"global":{"share":256}}}`
)

// A legacyCluster has the database of that release, and simulates the lease of one of its nodes.
type legacyCluster struct {
	*cluster
	keyPrefix string
}

func newLegacyCluster(t *testing.T) *legacyCluster {
	t.Helper()
	c := &legacyCluster{cluster: newCluster(t)}
	loadPostgresDump(t, c.postgres.URL(), legacyDumpPath)
	var salt string
	c.queryRow("SELECT salt FROM salts WHERE name = 'cluster'", &salt)
	c.keyPrefix = "{twoway:" + salt[:8] + "}:"
	return c
}

func (c *legacyCluster) queryRow(query string, target any) {
	c.t.Helper()
	connection := must(pgx.Connect(c.t.Context(), c.postgres.URL()))
	defer func() { _ = connection.Close(c.t.Context()) }()
	if err := connection.QueryRow(c.t.Context(), query).Scan(target); err != nil {
		c.t.Fatal(err)
	}
}

func (c *legacyCluster) assertSchemaUnchanged() {
	c.t.Helper()
	var version int
	c.queryRow("SELECT max(version_id) FROM goose_db_version", &version)
	if version != legacySchemaVersion {
		c.t.Errorf("the schema has version %d, expected %d", version, legacySchemaVersion)
	}
}

func (c *legacyCluster) connectRedis() rueidis.Client {
	client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{c.redis.address}, DisableCache: true}))
	c.t.Cleanup(client.Close)
	return client
}

// writeLease returns the time at which the lease expires.
func (c *legacyCluster) writeLease(client rueidis.Client) time.Time {
	expiresAt := time.Now().Add(legacyLeaseTTL).Truncate(time.Millisecond)
	lease := fmt.Sprintf(legacyLeaseFormat, expiresAt.UnixMilli())
	command := client.B().Hset().Key(c.keyPrefix+"nodes").FieldValue().FieldValue("legacy", lease).Build()
	if err := client.Do(context.Background(), command).Error(); err != nil {
		c.t.Errorf("writing the lease: %v", err)
	}
	return expiresAt
}

// startRenewingLease renews the lease every second until the test ends.
func (c *legacyCluster) startRenewingLease() {
	client := c.connectRedis()
	c.writeLease(client)
	var renewer sync.WaitGroup
	c.t.Cleanup(renewer.Wait)
	renewer.Go(func() {
		for {
			select {
			case <-time.After(time.Second):
				c.writeLease(client)
			case <-c.t.Context().Done():
				return
			}
		}
	})
}

// startNodeProcess starts a node without waiting for it to listen.
func (c *legacyCluster) startNodeProcess() *process {
	return startProcess(c.t, []string{"GATEWAY_API_KEY=" + adminKey}, gatewayBinary, "serve", "--http", "127.0.0.1:0",
		"--mqtt", "127.0.0.1:0", "--data", c.t.TempDir(), "--redis", c.redis.url(), "--database", c.postgres.URL())
}

func (c *legacyCluster) assertExitsWithUpgradeStep(node *process) {
	c.t.Helper()
	if node.waitForExit() == 0 {
		c.t.Error("the exit code is 0, expected a failure")
	}
	const upgradeStep = "stop all nodes of the previous release, then start the new ones"
	lines := strings.Split(strings.TrimSpace(node.getOutput()), "\n")
	if lastLine := lines[len(lines)-1]; !strings.Contains(lastLine, upgradeStep) {
		c.t.Errorf("the last output line is %q, expected it to contain %q", lastLine, upgradeStep)
	}
	c.assertSchemaUnchanged()
}

func TestClusterUpgradeExitsBeforeMigratingWhileLegacyNodeRuns(t *testing.T) {
	t.Parallel()
	c := newLegacyCluster(t)
	c.startRenewingLease()
	c.assertExitsWithUpgradeStep(c.startNodeProcess())
}

func TestClusterUpgradeDoesNotMigrateWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	c := newLegacyCluster(t)
	c.redis.kill()
	node := c.startNodeProcess()
	node.waitForOutput("waiting for Redis")
	c.assertSchemaUnchanged()
	c.redis.restart()
	time.Sleep(500 * time.Millisecond) // the new node finds Redis empty before the legacy node has reconnected
	c.startRenewingLease()
	c.assertExitsWithUpgradeStep(node)
}

func TestClusterUpgradeWaitsForLeaseOfKilledLegacyNode(t *testing.T) {
	t.Parallel()
	c := newLegacyCluster(t)
	client := c.connectRedis()
	expiresAt := c.writeLease(client)
	g := waitForListening(t, c.startNodeProcess())
	if remaining := time.Until(expiresAt); remaining > 0 {
		t.Errorf("the node started %v before the legacy lease expired", remaining)
	}
	g.waitUntilReady().assertRoundTrip("lamp", g.addDevice("lamp", 1))

	// The script of a legacy node decodes this key as JSON, so that node cannot rejoin while the key is invalid.
	value := must(client.Do(t.Context(), client.B().Get().Key(c.keyPrefix+"era").Build()).AsBytes())
	if jsontext.Value(value).IsValid() {
		t.Errorf("the key era is valid JSON: %s", value)
	}
	ttl := must(client.Do(t.Context(), client.B().Pttl().Key(c.keyPrefix+"era").Build()).AsInt64())
	if ttl <= 0 {
		t.Errorf("the key era has the TTL %d, expected it to expire so that a rollback is possible", ttl)
	}
}

func TestMigrateLeavesTheSchemaOfALegacyClusterUnchanged(t *testing.T) {
	t.Parallel()
	c := newLegacyCluster(t)
	g := startGateway(t, "")
	g.stop()
	assertMigrate(t, g.data, c.postgres.URL(), false, "already holds data")
	c.assertSchemaUnchanged()
}
