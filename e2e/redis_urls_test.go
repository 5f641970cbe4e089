package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/pgtest"
)

const redisPassword = "the-password-of-redis"

var redisPasswordArgs = []string{"--requirepass", redisPassword, "--masterauth", redisPassword}

// runCLI runs redis-cli with command, and returns its output.
func (r *redis) runCLI(command ...string) string {
	args := append([]string{"--no-auth-warning", "-u", "redis://default:" + redisPassword + "@" + r.address}, command...)
	output, _ := exec.Command(findProgram(r.t, "redis-cli"), args...).CombinedOutput()
	return string(output)
}

func (r *redis) waitForResponse(text string, command ...string) {
	r.t.Helper()
	waitUntil(r.t, fmt.Sprint(command, " returns ", text), func() bool {
		return strings.Contains(r.runCLI(command...), text)
	})
}

// startSentinel monitors primary under the name "main". config holds extra lines of sentinel.conf.
func startSentinel(t *testing.T, primary *redis, config string) *redis {
	t.Helper()
	config += "\nsentinel monitor main " + strings.Replace(primary.address, ":", " ", 1) + " 1\n" +
		"sentinel auth-pass main " + redisPassword + "\n" +
		"sentinel down-after-milliseconds main 2000\n"
	return startRedis(t, writeFile(t, "sentinel.conf", config), "--sentinel")
}

// startForwardingNodes runs two nodes with one device each. waitForForwarding waits until each node can call the
// other's device.
func startForwardingNodes(t *testing.T, first *redis, url string) (waitForForwarding func()) {
	t.Helper()
	c := &cluster{t: t, redis: first, postgres: pgtest.Start(t)}
	for range 2 {
		c.launchNode("", "--mqtt", "127.0.0.1:0", "--redis", url)
	}
	for i, g := range c.waitUntilReady().nodes {
		g.addDevice(fmt.Sprint("lamp-", i), 1).serveCommands(echoPayload)
	}
	waitForForwarding = func() {
		t.Helper()
		const command = `{"method":"get","params":1}`
		for i, g := range c.nodes {
			waitUntil(t, "a call is forwarded", func() bool {
				response := g.post(fmt.Sprint("/twoway/lamp-", 1-i), `{"method":"get","params":1,"timeout":"1s"}`)
				return response.status == http.StatusOK && response.body == command
			})
		}
	}
	waitForForwarding()
	return waitForForwarding
}

func TestSentinelAuthenticationAcceptsEachCredentialForm(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, query string }{
		"none":              {},
		"primary password":  {config: "requirepass " + redisPassword},
		"sentinel password": {"requirepass another", "&sentinel_password=another"},
		"sentinel user": {
			"user default off\nuser watcher on >another +@all &*",
			"&sentinel_username=watcher&sentinel_password=another",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := startRedis(t, redisPasswordArgs...)
			sentinel := startSentinel(t, primary, c.config)
			startForwardingNodes(t, primary, "redis://:"+redisPassword+"@"+sentinel.address+"?master_set=main"+c.query)
		})
	}
}

func TestForwardingResumesAfterSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, injectFault := range map[string]func(primary, sentinel *redis){
		"primary crash":   func(primary, _ *redis) { primary.kill() },
		"manual failover": func(_, sentinel *redis) { sentinel.waitForResponse("OK", "sentinel", "failover", "main") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := startRedis(t, append(redisPasswordArgs, "--repl-diskless-sync-delay", "0")...)
			host, port, _ := net.SplitHostPort(primary.address)
			replica := startRedis(t, append(redisPasswordArgs, "--replicaof", host, port)...)
			replica.waitForResponse("master_link_status:up", "info", "replication")
			sentinel := startSentinel(t, primary, "")
			sentinel.waitForOutput(`\+slave`)
			unusedAddress := findFreeAddress()
			url := "redis://:" + redisPassword + "@" + unusedAddress + "?master_set=main&addr=" + sentinel.address
			waitForForwarding := startForwardingNodes(t, primary, url)

			injectFault(primary, sentinel)
			sentinel.waitForOutput(`\+switch-master`)
			waitForForwarding()
			primary.kill()
			waitForForwarding()
		})
	}
}

func TestNodesForwardCallsOverARedisCluster(t *testing.T) {
	t.Parallel()
	var servers []*redis
	createArgs := []string{"--cluster-yes", "--cluster", "create"}
	for range 3 {
		_, busPort, _ := net.SplitHostPort(findFreeAddress())
		server := startRedis(t, append(redisPasswordArgs, "--cluster-enabled", "yes", "--cluster-port", busPort)...)
		servers = append(servers, server)
		createArgs = append(createArgs, server.address)
	}
	output := servers[0].runCLI(createArgs...)
	if !strings.Contains(output, "All 16384 slots covered") {
		t.Fatal(output)
	}
	for _, server := range servers {
		server.waitForResponse("cluster_state:ok", "cluster", "info")
	}
	startForwardingNodes(t, servers[0], "redis://:"+redisPassword+"@"+servers[0].address)
	startForwardingNodes(t, servers[1], "redis://:"+redisPassword+"@"+servers[1].address+"?addr="+servers[2].address)
}
