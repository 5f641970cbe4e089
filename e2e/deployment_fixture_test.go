package e2e

import "testing"

// runOnNodeAndCluster runs test on one node, and with callers and devices on different nodes.
func runOnNodeAndCluster(t *testing.T, config string, test func(*testing.T, *brokerFixture)) {
	t.Run("one node", func(t *testing.T) {
		t.Parallel()
		test(t, startBundledFixture(t, config))
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		test(t, startTwoNodeFixture(t, config))
	})
}

// runOnExternalBroker runs test on Mosquitto with both MQTT versions, and on a cluster that uses Mosquitto.
func runOnExternalBroker(t *testing.T, test func(*testing.T, *brokerFixture)) {
	runOnMosquitto(t, "", test)
	runOnExternalCluster(t, "", test)
}

// runOnEveryTopology runs test on the bundled broker and on Mosquitto, each with one node and with a cluster.
func runOnEveryTopology(t *testing.T, config string, test func(*testing.T, *brokerFixture)) {
	runOnEveryBroker(t, config, test)
	runOnExternalCluster(t, config, test)
}

func runOnExternalCluster(t *testing.T, config string, test func(*testing.T, *brokerFixture)) {
	t.Run("cluster on Mosquitto", func(t *testing.T) {
		t.Parallel()
		test(t, startExternalCluster(t, config))
	})
}

// startExternalCluster runs two nodes on one Mosquitto.
func startExternalCluster(t *testing.T, config string) *brokerFixture {
	t.Helper()
	m := startMosquitto(t, "")
	c := newCluster(t)
	for range 2 {
		c.launchNode(config, "--broker", m.url())
	}
	c.waitUntilReady()
	c.nodes[0].mqtt = m.address
	return &brokerFixture{c.nodes[0], m}
}

// runSubtests runs subtests sequentially on one fixture.
func runSubtests(t *testing.T, f *brokerFixture, subtests map[string]func(*brokerFixture)) {
	for name, subtest := range subtests {
		t.Run(name, func(t *testing.T) {
			g := *f.gateway
			g.process = &process{t: t} // reports failures to the subtest
			subtest(&brokerFixture{&g, f.broker})
		})
	}
}
