package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"
)

const apiKey = "the-admin-key-of-the-benchmark"

//go:embed node-red-flow.json
var nodeREDFlow string

type target struct {
	name  string
	start func(*environment)
}

var allTargets = []target{
	{"gateway", startBundled},
	{"gateway-batch", func(e *environment) {
		startBundled(e)
		requests := min(4, e.callers) // together, as many calls in flight as for the other targets
		e.loadFlags = append(e.loadFlags, fmt.Sprint("-callers=", requests), fmt.Sprint("-batch=", e.callers/requests))
	}},
	{"gateway-mosquitto", func(e *environment) {
		startMosquitto(e)
		startGateway(e, "--broker", "mqtt://"+formatLoopbackAddress(e.mqttPort), "--broker-qos", fmt.Sprint(e.qos))
	}},
	{"paho-mosquitto", func(e *environment) {
		startMosquitto(e)
		startBaseline(e, "paho", e.mqttPort)
	}},
	{"embedded-mochi", func(e *environment) { startBaseline(e, "mochi", e.mqttPort) }},
	{"nats", startNATS},
	{"node-red", startNodeRED},
	{"floor", func(e *environment) {
		e.startServer(e.httpPort, nil, e.binaryPath("floor"), "-http", e.httpPort, "-mqtt", e.mqttPort)
	}},
}

// selectTargets parses a comma-separated list of names. An empty list selects all targets, including Node-RED only if
// it is installed.
func selectTargets(names string) (selected []target, err error) {
	if names == "" {
		_, lookupErr := exec.LookPath("node-red")
		isMissing := func(c target) bool { return c.name == "node-red" && lookupErr != nil }
		return slices.DeleteFunc(slices.Clone(allTargets), isMissing), nil
	}
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(allTargets, func(c target) bool { return c.name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown target %q", name)
		}
		selected = append(selected, allTargets[i])
	}
	return selected, nil
}

func startBundled(e *environment) { startGateway(e, "--mqtt", formatLoopbackAddress(e.mqttPort)) }

func startGateway(e *environment, flags ...string) {
	command := []string{e.binaryPath("gateway"), "serve", "--http", formatLoopbackAddress(e.httpPort)}
	e.startServer(e.httpPort, []string{"GATEWAY_API_KEY=" + apiKey}, append(command, flags...)...)
	e.waitUntil("the gateway is ready", func() bool { return sendRequest(e, http.MethodGet, "/readyz", "") == nil })
	var devices []string
	for n := range e.devices {
		devices = append(devices, fmt.Sprintf(`{"id":"dev-%d","token":"tok-%d"}`, n, n))
	}
	e.err = cmp.Or(e.err, sendRequest(e, http.MethodPost, "/devices", "["+strings.Join(devices, ",")+"]"))
	e.loadFlags = append(e.loadFlags, "-key="+apiKey)
}

func sendRequest(e *environment, method, path, body string) error {
	url := "http://" + formatLoopbackAddress(e.httpPort) + path
	request, err := http.NewRequestWithContext(e.ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+apiKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s responded with %s", path, response.Status)
	}
	return cmp.Or(err, response.Body.Close())
}

// startMosquitto overrides the defaults that would drop messages or add 40 ms of latency.
func startMosquitto(e *environment) {
	program, _ := exec.LookPath("mosquitto")
	e.startServer(e.mqttPort, nil, cmp.Or(program, "/usr/sbin/mosquitto"), "-c", e.writeFile("mosquitto.conf",
		"listener "+e.mqttPort+" 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nmax_inflight_messages 0\n"+
			"max_queued_messages 100000\nlog_type error\n"))
}

func startBaseline(e *environment, via, brokerPort string) {
	e.startServer(e.httpPort, nil, e.binaryPath("baseline"), "-via", via, "-qos", fmt.Sprint(e.qos),
		"-http", formatLoopbackAddress(e.httpPort), "-broker", formatLoopbackAddress(brokerPort))
}

func startNATS(e *environment) {
	e.startServer(e.mqttPort, nil, e.binaryPath("nats-server"), "-c", e.writeFile("nats.conf", fmt.Sprintf(
		"server_name: bench\nlisten: %q\njetstream { store_dir: %q }\nmqtt { listen: %q, consumer_memory_storage: true }\n",
		formatLoopbackAddress(e.sparePort), e.directory, formatLoopbackAddress(e.mqttPort))))
	startBaseline(e, "nats", e.sparePort)
	e.loadFlags = append(e.loadFlags, "-qos=0") // NATS delivers these commands only at QoS 0
}

func startNodeRED(e *environment) {
	startMosquitto(e)
	flow := e.writeFile("flows.json", strings.ReplaceAll(nodeREDFlow, "${QOS}", fmt.Sprint(e.qos)))
	e.startServer(e.httpPort, []string{"MQTT_PORT=" + e.mqttPort}, "node-red", "-u", e.directory, "-p", e.httpPort,
		"-D", "uiHost=127.0.0.1", "-D", "httpAdminRoot=false", "-D", "telemetry.enabled=false", flow)
	time.Sleep(2 * time.Second) // Node-RED listens before its flow has subscribed
}
