package e2e

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/twoway/twoway/internal/pgtest"
)

// A redis is a running redis-server with persistence disabled.
type redis struct {
	*process
	address string
	args    []string
}

func startRedis(t testing.TB, args ...string) *redis {
	t.Helper()
	r := &redis{address: findFreeAddress()}
	host, port, _ := net.SplitHostPort(r.address)
	r.args = slices.Concat(args, []string{"--bind", host, "--port", port, "--save", "", "--dir", t.TempDir()})
	r.launch(t)
	return r
}

func (r *redis) launch(t testing.TB) {
	t.Helper()
	r.process = startProcess(t, nil, findProgram(t, "redis-server"), r.args...)
	r.waitForOutput(`Ready to accept connections|Sentinel ID is`)
}

// restart starts a killed server again, empty and on the same port.
func (r *redis) restart() { r.launch(r.t) }

func (r *redis) url() string { return "redis://" + r.address }

// A cluster is a set of gateway nodes with their Redis and PostgreSQL.
type cluster struct {
	t        testing.TB
	redis    *redis
	postgres *pgtest.Server
	nodes    []*gateway
}

func newCluster(t testing.TB) *cluster {
	t.Helper()
	return &cluster{t: t, redis: startRedis(t), postgres: pgtest.Start(t)}
}

// startCluster starts nodeCount nodes concurrently, each with its bundled broker, and waits until they are ready.
func startCluster(t testing.TB, nodeCount int, config string) *cluster {
	t.Helper()
	c := newCluster(t)
	for range nodeCount {
		c.launchNode(config, "--mqtt", "127.0.0.1:0")
	}
	return c.waitUntilReady()
}

// launchNode starts a node without adding --mqtt or waiting until it is ready. args may override --redis.
func (c *cluster) launchNode(config string, args ...string) *gateway {
	c.t.Helper()
	config = fmt.Sprintf("node: n%d\n%s", len(c.nodes), config)
	g := launchGateway(c.t, config, append([]string{"--redis", c.redis.url(), "--database", c.postgres.URL()}, args...)...)
	c.nodes = append(c.nodes, g)
	return g
}

// waitUntilReady waits until every running node is ready and lists all running nodes in /status.
func (c *cluster) waitUntilReady() *cluster {
	c.t.Helper()
	running := slices.DeleteFunc(slices.Clone(c.nodes), func(g *gateway) bool { return !g.isRunning() })
	for _, g := range running {
		g.waitUntilReady().waitForField("/status", "nodes.#", fmt.Sprint(len(running)))
	}
	return c
}

func (c *cluster) getThreeNodes() (*gateway, *gateway, *gateway) {
	return c.nodes[0], c.nodes[1], c.nodes[2]
}

// startTwoNodeFixture starts a cluster in which HTTP requests go to one node and MQTT clients connect to the other.
func startTwoNodeFixture(t testing.TB, config string) *brokerFixture {
	t.Helper()
	c := startCluster(t, 2, config)
	c.nodes[0].mqtt = c.nodes[1].mqtt
	return &brokerFixture{gateway: c.nodes[0]}
}

// postUntilSent retries a call while it fails with delivery "not_sent".
func (g *gateway) postUntilSent(path, body string) (last *apiResponse) {
	g.t.Helper()
	waitUntil(g.t, "a call is sent", func() bool {
		last = g.post(path, body)
		return last.status == http.StatusOK || last.getField("delivery") != "not_sent"
	})
	return last
}
