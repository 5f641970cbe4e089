package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

// assertStartFails runs the binary with args, and expects a non-zero exit code and each of words in the output.
func assertStartFails(t *testing.T, env, args []string, words ...string) {
	t.Helper()
	p := startProcess(t, env, gatewayBinary, args...)
	if p.waitForExit() == 0 {
		t.Errorf("%v exited with 0", args)
	}
	for _, word := range words {
		if !strings.Contains(p.getOutput(), word) {
			t.Errorf("the output of %v does not contain %s", args, word)
		}
	}
}

// attachToGateway returns the gateway of a process that the test started with its own environment.
func attachToGateway(p *process, key string) *gateway {
	addresses := p.waitForOutput(`msg=listening http=(\S+) mqtt=(\S+) `)
	return &gateway{
		process: p, url: "http://" + addresses[1], mqtt: addresses[2], key: key,
		client: &http.Client{Transport: &http.Transport{}},
	}
}

func buildServeArgs(data string, extraArgs ...string) []string {
	return append([]string{"serve", "--http", "127.0.0.1:0", "--mqtt", "127.0.0.1:0", "--data", data}, extraArgs...)
}

func TestShutdownFinishesCallsInFlightAndClosesDevicesLast(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "{limits: {device: 1}, shutdownGrace: 5m}")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	finish := g.holdPermit("lamp", lamp)
	waiter := g.postAsync("/twoway/lamp", newSlowCallBody("waiter"))
	g.waitForField("/status", "waiting", "1")
	g.connectNonReadingDevice()
	dialAndWrite(t, g.mqtt, "")

	g.signal(syscall.SIGTERM)
	waiter.wait().assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
	g.get("/readyz").assertStatus(http.StatusServiceUnavailable).assertDetailContains("shutting down")
	g.get("/healthz").assertStatus(http.StatusOK)
	g.post("/twoway/lamp", newSlowCallBody("new")).assertError(http.StatusServiceUnavailable, "unavailable", "not_sent")
	finish()
	lamp.assertDisconnect(packets.ErrServerShuttingDown.Code)
	code := g.waitForExit()
	if code != 0 || len(lamp.messages) > 0 {
		t.Errorf("the gateway exited with code %d and sent %d extra commands, expected 0 and 0", code, len(lamp.messages))
	}
}

func TestCallExceedingShutdownGraceReportsItsDelivery(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "shutdownGrace: 100ms")
	lamp := g.addDevice("lamp", 1)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("m"))
	lamp.ack(lamp.nextMessage())
	lamp.ping()
	g.stop()
	call.wait().assertError(http.StatusServiceUnavailable, "unavailable", "acknowledged")
}

func TestSecondGatewayCannotUseTheSameDataDirectoryOrPorts(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	assertStartFails(t, nil, buildServeArgs(g.data), g.data, "in use by another gateway")
	assertStartFails(t, nil, buildServeArgs(t.TempDir(), "--mqtt", g.mqtt), g.mqtt, "--mqtt")
	if _, err := os.Stat(filepath.Join(g.data, "admin.key")); !os.IsNotExist(err) {
		t.Errorf("admin.key exists, although GATEWAY_API_KEY is set: %v", err)
	}
	g.assertRoundTrip("lamp", g.addDevice("lamp", 1))
}

func TestGeneratedAdminKeySurvivesRestarts(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "a data?directory")
	path := filepath.Join(data, "admin.key")
	g := attachToGateway(startProcess(t, nil, gatewayBinary, buildServeArgs(data)...), "")
	key := strings.TrimSpace(string(must(os.ReadFile(path))))
	g.withAPIKey(key).get("/keys").assertStatus(http.StatusOK)
	g.stop()
	mode := must(os.Stat(path)).Mode()
	if mode != 0o600 || strings.Contains(g.getOutput(), key) || !strings.Contains(g.getOutput(), path) {
		t.Errorf("admin.key has the mode %v, or the log has the key or lacks the path", mode)
	}

	g = attachToGateway(startProcess(t, nil, gatewayBinary, buildServeArgs(data)...), key)
	g.get("/keys").assertStatus(http.StatusOK)
	g.stop()
	runGateway(t, data, buildServeArgs(data)).withAPIKey(key).get("/keys").assertStatus(http.StatusUnauthorized)
}

func TestSecretsAreNotLoggedStoredOrReturned(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "log: {level: debug}")
	lamp := g.addDevice("lamp", 1, withClientID(getToken("lamp")))
	generated := g.post("/devices", `{"id":"fan"}`).assertStatus(http.StatusOK).getField("tokens.fan")
	app := g.withNewKey(`{"name":"app","role":"caller"}`)
	app.connectApplication("", withMQTT5).assertPuback(newMessage("$SYS/x", "private-payload"), 0x87)
	call := app.postAsync("/twoway/lamp", `{"method":"m","params":"private-params"}`)
	lamp.reply(lamp.nextMessage(), `{"error":"private-reply"}`)
	call.wait().assertStatus(http.StatusBadGateway)
	g.withAPIKey("mistyped-secret").get("/status").assertStatus(http.StatusUnauthorized)
	g.assertLoginRejected(5, withUsername("mistyped-secret"), withPassword("mistyped-secret"))
	secondConnect := newPacket(packets.Connect)
	secondConnect.Connect.ProtocolName = []byte("MQTT")
	withUsername(getToken("lamp"))(secondConnect)
	lamp.send(secondConnect, (*packets.Packet).ConnectEncode)
	lamp.waitUntilClosed()
	responses := g.get("/devices/lamp").body + g.get("/devices").body + g.get("/keys").body
	g.waitForOutput("msg=call ")
	g.stop()

	stored := ""
	for _, entry := range must(os.ReadDir(g.data)) {
		stored += string(must(os.ReadFile(filepath.Join(g.data, entry.Name()))))
	}
	for _, secret := range []string{adminKey, app.key, getToken("lamp"), generated, "mistyped-secret", "private-"} {
		for location, text := range map[string]string{"log": g.getOutput(), "data directory": stored, "API": responses} {
			if strings.Contains(text, secret) {
				t.Errorf("the %s contains %s", location, secret)
			}
		}
	}
}

func TestFlagsOverrideVariablesAndVariablesOverrideTheConfigFile(t *testing.T) {
	t.Parallel()
	unused := filepath.Join(t.TempDir(), "unused")
	data := t.TempDir()
	file := writeFile(t, "gateway.yaml",
		"node: file\ndata: "+unused+"\nmqtt: 127.0.0.1:0\nlimits:\n  device: 2\n  deviceQueue: 3\n")
	env := []string{
		"GATEWAY_API_KEY=" + adminKey, "GATEWAY_CONFIG=" + file, "GATEWAY_HTTP=127.0.0.1:0", "GATEWAY_DATA=" + unused,
		"GATEWAY_LIMITS_DEVICE_QUEUE=5", "GATEWAY_PORT=tcp://gateway:80",
	}
	g := attachToGateway(startProcess(t, env, gatewayBinary, "serve", "--data", data), adminKey)
	g.get("/limits").assertStatus(http.StatusOK, "[device,deviceQueue,global]", "[2,5,10000]")
	g.get("/status").assertStatus(http.StatusOK, "node", "file")
	g.waitForOutput("ignored a variable.*GATEWAY_PORT")
	if _, err := os.Stat(unused); !os.IsNotExist(err) || len(must(os.ReadDir(data))) == 0 {
		t.Errorf("--data was not used: %v", err)
	}
}

func TestInvalidSettingFailsStartup(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	file := writeFile(t, "gateway.yaml", "# limits\nlimits:\n  devise: 2\n")
	assertStartFails(t, nil, buildServeArgs(data, "--config", file), file+":3", `"limits.device"`)
	assertStartFails(t, nil, buildServeArgs(data, "--config", file+".absent"), file+".absent")
	assertStartFails(t, nil, buildServeArgs(data, "--http", "8080"), "--http", "host and port")
	assertStartFails(t, []string{"GATEWAY_API_KEY=short"}, buildServeArgs(data), "GATEWAY_API_KEY", "16")
	assertStartFails(t, []string{"GATEWAY_LIMIT_DEVICE=2"}, buildServeArgs(data), "GATEWAY_LIMITS_DEVICE")
}

func TestVersionPrintsTheBuild(t *testing.T) {
	t.Parallel()
	p := startProcess(t, nil, gatewayBinary, "version")
	p.waitForOutput(`^gateway \S+ go1\.\S+ \w+/\w+\n$`)
	code := p.waitForExit()
	if code != 0 {
		t.Errorf("gateway version exited with code %d", code)
	}
}
