package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
)

const natsServer = "github.com/nats-io/nats-server/v2@v2.15.4"

// A scenario is a workload.
type scenario struct {
	name, description     string
	devices, callers, qos int
	flags                 []string
}

var scenarios = []scenario{
	{"qos1", "QoS 1, 1,000 devices", 1000, 256, 1, nil},
	{"qos0", "QoS 0, 1,000 devices", 1000, 256, 0, nil},
	{"large", "64 KiB each way", 100, 32, 1, []string{"-payload=65536"}},
	{"fleet", "QoS 1, 15,000 devices", 15_000, 256, 1, nil},
	{"single", "one call at a time", 1, 1, 1, nil},
	{"parked", "8,000 calls of 2 s each", 8000, 8000, 1, []string{"-delay=2s", "-warmup=3s"}},
}

// loadResult is the output of the load command.
type loadResult struct {
	Rate         float64 `json:"calls_per_s"`
	CPU          float64 `json:"server_cpu_us_per_call"`
	P50          float64 `json:"p50_us"`
	P99          float64 `json:"p99_us"`
	Connect      float64 `json:"connect_s"`
	ConnectedKiB float64 `json:"rss_connected_kib"` // minus the servers' baseline
	LoadedKiB    float64 `json:"rss_loaded_kib"`
}

// A comparison runs each target and its broker on the first core, and the load generator on the second.
type comparison struct {
	scenarios    []scenario
	targets      []target
	rounds       int
	binDirectory string
}

func (c *comparison) run(ctx context.Context, plotPath string) error {
	if err := c.buildBinaries(ctx); err != nil {
		return err
	}
	var panels []panel
	for _, s := range c.scenarios {
		results := make([][]loadResult, len(c.targets))
		for range c.rounds { // interleaved, so that noise affects all targets equally
			for i, target := range c.targets {
				result, err := c.measure(ctx, s, target)
				if err != nil {
					return fmt.Errorf("%s in %s: %w", target.name, s.name, err)
				}
				results[i] = append(results[i], result)
			}
		}
		rates := c.printResults(s, results)
		if s.callers > 1 && s.callers < s.devices {
			panels = append(panels, rates) // in "single" and "parked", the scenario determines the rate
		}
	}
	if plotPath == "" {
		return nil
	}
	return os.WriteFile(plotPath, renderSVG(panels), 0o644)
}

func (c *comparison) buildBinaries(ctx context.Context) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	c.binDirectory = filepath.Join(cache, "twoway", "bench")
	nats := newGoCommand(ctx, ".", "install", natsServer)
	nats.Env = append(os.Environ(), "GOBIN="+c.binDirectory)
	return errors.Join(
		newGoCommand(ctx, "..", "build", "-o", c.binDirectory+"/", "./cmd/gateway").Run(),
		newGoCommand(ctx, ".", "build", "-o", c.binDirectory+"/", "./load", "./baseline", "./floor").Run(),
		nats.Run(),
	)
}

func (c *comparison) measure(ctx context.Context, s scenario, target target) (result loadResult, err error) {
	env := newEnvironment(ctx, s, c.binDirectory)
	defer env.close()
	target.start(env)
	if env.err != nil {
		return result, env.err
	}
	load := exec.CommandContext(ctx, "taskset", slices.Concat([]string{
		"-c", "1", filepath.Join(c.binDirectory, "load"), "-http", env.httpPort, "-mqtt", env.mqttPort,
		"-pids", strings.Join(env.pids, ","),
		fmt.Sprint("-devices=", s.devices), fmt.Sprint("-callers=", s.callers), fmt.Sprint("-qos=", s.qos),
	}, s.flags, env.loadFlags)...)
	output, err := load.CombinedOutput()
	if err != nil {
		return result, fmt.Errorf("%w: %s", err, output)
	}
	err = json.Unmarshal(output, &result)
	result.ConnectedKiB -= float64(env.baselineKiB)
	return result, err
}

func (c *comparison) printResults(s scenario, results [][]loadResult) panel {
	rates := panel{title: s.description}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintf(table, "\n%s\tcalls/s\tCPU µs\tp50 µs\tp99 µs\tconnect s\tKiB/device\tMiB\t\n", s.name)
	for i, target := range c.targets {
		median := func(metric func(loadResult) float64) float64 {
			var values []float64
			for _, round := range results[i] {
				values = append(values, metric(round))
			}
			slices.Sort(values)
			return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
		}
		rate := median(func(f loadResult) float64 { return f.Rate })
		_, _ = fmt.Fprintf(table, "%s\t%.0f\t%.1f\t%.0f\t%.0f\t%.2f\t%.1f\t%.0f\t\n", target.name, rate,
			median(func(f loadResult) float64 { return f.CPU }),
			median(func(f loadResult) float64 { return f.P50 }),
			median(func(f loadResult) float64 { return f.P99 }),
			median(func(f loadResult) float64 { return f.Connect }),
			median(func(f loadResult) float64 { return f.ConnectedKiB / float64(s.devices) }),
			median(func(f loadResult) float64 { return f.LoadedKiB / 1024 }))
		if target.name != "floor" && (target.name != "nats" || s.qos == 0) {
			rates.bars = append(rates.bars, bar{target.name, rate})
		}
	}
	_ = table.Flush()
	return rates
}
