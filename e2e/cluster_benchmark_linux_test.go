package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// cpuMicroseconds returns the user and system CPU time of the process. Linux counts it in ticks of 10 ms.
func (p *process) cpuMicroseconds() float64 {
	_, stat, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid)))), ") ")
	fields := strings.Fields(stat)
	return 10_000 * (must(strconv.ParseFloat(fields[11], 64)) + must(strconv.ParseFloat(fields[12], 64)))
}

// countCommands returns the number of commands that Redis has processed, including those in scripts.
func (r *redis) countCommands() float64 {
	socket := dialAndWrite(r.t, r.address, "INFO stats\r\n")
	for lines := bufio.NewScanner(socket); lines.Scan(); {
		if count, ok := strings.CutPrefix(lines.Text(), "total_commands_processed:"); ok {
			return must(strconv.ParseFloat(count, 64))
		}
	}
	panic("Redis INFO has no total_commands_processed")
}

// reportCost measures calls made on nodes[i] to devices connected to nodes[i+nodeOffset]. sharedRedis is nil for
// standalone gateways.
func reportCost(b *testing.B, nodes []*gateway, sharedRedis *redis, nodeOffset int) {
	const callsPerNode, devicesPerNode = 30_000, 600
	calls := float64(callsPerNode * len(nodes))
	sites := make([][]string, len(nodes))
	for i, g := range nodes {
		sites[i] = g.connectReplyingSite(fmt.Sprint("site", i), devicesPerNode)
	}
	runLoad := func() {
		var group sync.WaitGroup
		for i, g := range nodes {
			group.Go(func() { newCallLoad(g, sites[(i+nodeOffset)%len(nodes)]).run(callsPerNode) })
		}
		group.Wait()
	}
	readUsage := func() (cpu, redisCPU, commands float64) {
		if sharedRedis != nil {
			redisCPU, commands = sharedRedis.cpuMicroseconds(), sharedRedis.countCommands()
		}
		for _, g := range nodes {
			cpu += g.cpuMicroseconds()
		}
		return cpu + redisCPU, redisCPU, commands
	}
	runLoad() // warm-up, so that each heap reaches its steady-state size
	for b.Loop() {
		cpu, redisCPU, commands := readUsage()
		runLoad()
		cpuAfter, redisCPUAfter, commandsAfter := readUsage()
		b.ReportMetric((cpuAfter-cpu)/calls, "cpu-µs/call")
		b.ReportMetric((redisCPUAfter-redisCPU)/calls, "redis-µs/call")
		b.ReportMetric((commandsAfter-commands)/calls, "redis-commands/call")
	}
}

// BenchmarkClusterCost counts the CPU of all nodes and Redis. Each node has the same callers, devices and calls.
func BenchmarkClusterCost(b *testing.B) {
	b.Setenv("GOMAXPROCS", "1") // otherwise spinning idle threads add CPU time that grows with the node count
	for _, nodes := range []int{2, 6} {
		// The same number of standalone gateways is the baseline: it measures the cost of sharing the machine.
		b.Run(fmt.Sprintf("nodes=%d/apart", nodes), func(b *testing.B) {
			gateways := make([]*gateway, nodes)
			for i := range gateways {
				gateways[i] = startGateway(b, "")
			}
			reportCost(b, gateways, nil, 0)
		})
		for nodeOffset, name := range []string{"local", "forwarded"} {
			b.Run(fmt.Sprintf("nodes=%d/%s", nodes, name), func(b *testing.B) {
				c := startCluster(b, nodes, "")
				reportCost(b, c.nodes, c.redis, nodeOffset)
			})
		}
	}
}

// A delayedWriter sleeps before each write.
type delayedWriter struct {
	writer io.Writer
	delay  time.Duration
}

func (w delayedWriter) Write(data []byte) (int, error) {
	time.Sleep(w.delay)
	return w.writer.Write(data)
}

// BenchmarkStoredCallsByDatabaseLatency reports the rates of one node, and the round-trip time that its queries had.
func BenchmarkStoredCallsByDatabaseLatency(b *testing.B) {
	const callCount, deviceCount, pingCount = 2000, 200, 100
	for _, delay := range []time.Duration{0, time.Millisecond} {
		b.Run(fmt.Sprint("delay=", delay), func(b *testing.B) {
			c := newCluster(b)
			address := startRelay(b, c.postgres.Address()).addListener(b, func(to io.Writer, from io.Reader) (int64, error) {
				return io.Copy(delayedWriter{to, delay / 2}, from)
			})
			databaseURL := strings.Replace(c.postgres.URL(), c.postgres.Address(), address, 1)
			g := c.launchNode("", "--mqtt", "127.0.0.1:0", "--database", databaseURL).waitUntilReady()
			keyed := newCallLoad(g, g.connectReplyingSite("online", deviceCount))
			keyed.keyed = true
			persistent := newCallLoad(g, g.registerSite("asleep", deviceCount))
			persistent.body = persistentCall
			persistent.status = http.StatusAccepted
			connection := must(pgconn.Connect(b.Context(), databaseURL))
			defer func() { _ = connection.Close(b.Context()) }()
			for b.Loop() {
				pingRate := measureCallRate(pingCount, 1, func(int) { must(connection.Exec(b.Context(), "SELECT 1").ReadAll()) })
				b.ReportMetric(1000/pingRate, "round-trip-ms")
				b.ReportMetric(keyed.run(callCount), "keyed/s")
				b.ReportMetric(persistent.run(callCount), "accepted/s")
			}
		})
	}
}
