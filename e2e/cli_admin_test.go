package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestCLIManagesDevices(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	token := g.newCommand("devices", "add", "pump", "--name", "North pump", "--label", "site:berlin").
		assertExitCode(0).getStdout()
	g.newCommand("devices", "add", "pump").assertExitCode(1).assertStderr("exists")
	g.registerDevices("spare")
	pump := connectMQTT(t, g.mqtt, withUsername(token))
	pump.mustSubscribe("devices/pump/other", 0)

	g.newCommand("devices").assertExitCode(0).assertStdout("" +
		"ID     STATE    PROBLEM          PROFILE  NAME        LABELS\n" +
		"pump   offline  not_subscribed   native   North pump  site:berlin\n" +
		"spare  offline  never_connected  native               \n")
	g.newCommand("devices", "list", "--problem", "not_subscribed", "--json").
		assertExitCode(0).assertStdoutJSON("devices.#.id", `["pump"]`)
	g.newCommand("devices", "--online", "--json").assertExitCode(0).assertStdout(`{"devices":[]}` + "\n")
	g.newCommand("devices", "show", "pump").
		assertExitCode(0).assertStdoutMatches(`problem +not_subscribed`, `detail +.*devices/pump/other.*`)

	g.newCommand("devices", "set", "pump", "--name", "", "--unlabel", "site", "--max-in-flight", "1").assertExitCode(0)
	g.get("/devices/pump").assertStatus(http.StatusOK, "name", "", "labels", "{}", "maxInFlight", "1")
	token = g.newCommand("devices", "token", "pump").assertExitCode(0).getStdout()
	pump.waitUntilClosed()
	connectMQTT(t, g.mqtt, withUsername(token))
	g.newCommand("devices", "delete", "pump").assertExitCode(0).assertStdout("")
	g.newCommand("devices", "show", "pump").assertExitCode(1).assertStderr("unknown_device")
}

func TestCLIJSONOutputIncludesEveryAPIField(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.withNewKey(`{"name":"app","role":"caller","devices":["l*"],"methods":[],"rate":5,"maxInFlight":2}`)
	g.addDevice("lamp", 1).disconnect()
	g.waitForField("/devices/lamp", "problem", "disconnected")
	id := g.postPersistent("lamp", "get", `,"params":1,"retries":1,"additionalInfo":{}`)
	nonZeroField := regexp.MustCompile(`("\w+":)[^0]`)
	for path, args := range map[string]string{
		"/devices/lamp": "devices show lamp",
		"/calls/" + id:  "calls show " + id,
		"/keys":         "keys",
		"/limits":       "limits",
		"/status":       "status",
	} {
		printed := g.newCommand(strings.Fields(args + " --json")...).assertExitCode(0).assertStdoutJSON()
		for _, field := range nonZeroField.FindAllStringSubmatch(g.get(path).assertStatus(http.StatusOK).body, -1) {
			printed.assertTrue(strings.Contains(printed.getStdout(), field[1]), "stdout lacks the field %s", field[1])
		}
	}
}

func TestCLIImportWritesGeneratedTokensToPrivateFile(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	csvPath := writeFile(t, "devices.csv",
		"\uFEFFDevice ID;Access Token;Notes\r\n007;;spare\r\n=A1;;\r\npump;token-of-pump;\r\n")
	tokensPath := filepath.Join(t.TempDir(), "tokens.csv")
	g.newCommand("devices", "import", csvPath, "--dry-run", "--tokens", tokensPath).
		assertExitCode(0).assertStdout("").assertStderr("3 would be created", "Notes")
	g.newCommand("devices", "import", "-", "--tokens", tokensPath).withStdin("id\na\na\n").assertExitCode(2).
		assertStderr("row 3")
	g.newCommand("devices", "import", writeFile(t, "latin1.json", "{\"id\":\"K\xf6ln\"}")).
		assertExitCode(2).assertStderr("not UTF-8")
	g.get("/devices").assertStatus(http.StatusOK, "devices.#", "0")

	g.newCommand("devices", "import", csvPath, "--tokens", tokensPath).
		assertExitCode(0).assertStdout("").assertStderr("3 created", "2 generated tokens")
	g.newCommand("devices", "import", csvPath, "--tokens", tokensPath).assertExitCode(2).assertStderr("exists")
	rows := must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(tokensPath))))).ReadAll())
	mode := must(os.Stat(tokensPath)).Mode()
	if mode != 0o600 || len(rows) != 3 || rows[1][0] != "007" || rows[2][0] != "'=A1" {
		t.Fatalf("the tokens file has mode %v and rows %q, expected 0600 and two devices", mode, rows)
	}
	connectMQTT(t, g.mqtt, withUsername("=A1"), withPassword(rows[2][1]))

	g.newCommand("devices", "import", "-").withStdin(`[{"id":"door"}]`).
		assertExitCode(0).assertStdoutMatches(`id,token`, `door,\w+`)
	exported := g.newCommand("devices", "export").assertExitCode(0).stdout.String()
	g.newCommand("devices", "import", "-", "--json").withStdin(exported).
		assertExitCode(0).assertStdoutJSON("created", "0", "tokens", "{}")
	g.newCommand("devices", "export").assertExitCode(0).assertStdout(exported)
}

func TestCLIPrintsSecretToStderrWhenStdoutIsClosed(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = reader.Close()
	defer func() { _ = writer.Close() }()
	added := g.newCommand("devices", "add", "pump").withStdout(writer).assertExitCode(1).
		assertStderr("could not be written")
	connectMQTT(t, g.mqtt, withUsername(strings.Split(added.stderr.String(), "\n")[1]))
}

func TestCLIManagesKeysAndLimits(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("pump-1", "lamp-1")
	create := g.newCommand("keys", "create", "app", "--role", "caller", "--devices", "pump-*", "--methods", "", "--rate",
		"50")
	app := g.withAPIKey(create.assertExitCode(0).getStdout())
	g.newCommand("keys").assertExitCode(0).assertStdoutMatches(`app +caller +pump-\* +\(none\) +50`)
	app.newCommand("devices", "--json").assertExitCode(0).assertStdoutJSON("devices.#.id", `["pump-1"]`)
	app.newCommand("limits", "set", "device=9").assertExitCode(1).assertStderr("forbidden")
	g.newCommand("keys", "delete", "app").assertExitCode(0)
	app.newCommand("devices").assertExitCode(1).assertStderr("unauthorized")

	g.newCommand("limits", "set", "device=1", "bytes=64MiB").
		assertExitCode(0).assertStdoutMatches(`device +1 +override`, `bytes +64 MiB +override`)
	g.newCommand("limits", "set", "devcie=1").assertExitCode(2).assertStderr(`the nearest valid name is "device"`)
	g.newCommand("limits", "clear", "device", "--json").
		assertExitCode(0).assertStdoutJSON("device", "4", "overrides", `["bytes"]`)
	g.connectDevice("lamp-1", 1)
	g.newCommand("status").assertExitCode(0).assertStdoutMatches(`NODE +DEVICES ONLINE .*`, `\S+ +1 +0 +0 +0 +0 B +0`)
}

func TestCheckMasksSecretsAndReportsConfigErrors(t *testing.T) {
	t.Parallel()
	config := writeFile(t, "gateway.yaml", "broker: mqtt://user:hunter2@127.0.0.1:1\nlimits:\n  device: 7\n  global: 8\n")
	env := []string{
		"GATEWAY_API_KEY=" + strings.Repeat("hunter2", 3),
		"GATEWAY_LIMITS_GLOBAL=9",
		"GATEWAY_REDIS=redis://:hunter2@127.0.0.1:1",
	}
	for _, database := range []string{
		"postgres://user:hunter2@127.0.0.1:1/db", "postgres://127.0.0.1:1/db?password=hunter2",
	} {
		check := newCLIRun(t, env, "check", "--config", config, "--database", database).
			assertExitCode(0).assertStdoutMatches(` +device: 7`, ` +global: 9`, `database: .*xxxxx.*`)
		check.assertTrue(!strings.Contains(check.stdout.String()+check.stderr.String(), "hunter2"),
			"the output contains a secret")
		check.assertTrue(len(must(os.ReadDir(check.cmd.Dir))) == 0, "the command created files in its working directory")
	}

	settings := newCLIRun(t, nil, "check", "--http", "127.0.0.1:9").assertExitCode(0).stdout.String()
	newCLIRun(t, nil, "check", "--config", writeFile(t, "printed.yaml", settings)).assertExitCode(0).assertStdout(settings)
	newCLIRun(t, nil, "check", "--config", writeFile(t, "bad.yaml", "limits:\n  devcie: 1\n")).
		assertExitCode(1).assertStdout("").assertStderr("bad.yaml:2", "limits.device")
}

func TestCompletionOffersCommandsFlagsAndFiles(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "devices.csv", "")
	for line, expected := range map[string]string{
		"gateway dev":                 "devices",
		"gateway devices im":          "import",
		"gateway call lamp get --per": "--persistent",
		"gateway devices import " + strings.TrimSuffix(file, "csv"): file,
	} {
		// The script runs the registered completion command, as bash does when Tab is pressed.
		const script = `eval "$("$0" completion bash)" && eval "set -- $(complete -p gateway)" && COMP_LINE=$LINE eval "$3"`
		bash := exec.CommandContext(t.Context(), "bash", "-c", script, gatewayBinary)
		bash.Env = append(os.Environ(), "LINE="+line)
		actual, err := bash.CombinedOutput()
		if err != nil || string(actual) != fmt.Sprintln(expected) {
			t.Errorf("completion of %q is %q (%v), expected %q", line, actual, err, expected)
		}
	}
	newCLIRun(t, nil, "completion", "csh").assertExitCode(2).assertStderr("bash", "zsh", "fish")
}

func TestCLIImportRecoversTokensAfterLostResponse(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	proxy := g.startLossyProxy()
	proxy.dropResponses(http.MethodPost, "/devices")
	csvPath := writeFile(t, "devices.csv", "id\npump\nfan\n")
	tokensPath := filepath.Join(t.TempDir(), "tokens.csv")
	env := append(g.buildCLIEnv(), "GATEWAY_URL="+proxy.url, "TMPDIR="+t.TempDir())
	args := []string{"devices", "import", csvPath, "--tokens", tokensPath}
	lost := newCLIRun(t, env, args...).assertExitCode(4).assertStderr("may have been imported", "--token-seed-file")
	g.get("/devices").assertStatus(http.StatusOK, "devices.#", "2")

	seedPath := regexp.MustCompile(`--token-seed-file (.+)`).FindStringSubmatch(lost.stderr.String())[1]
	seed := strings.TrimSpace(string(must(os.ReadFile(seedPath))))
	lost.assertTrue(must(os.Stat(seedPath)).Mode() == 0o600 && !strings.Contains(lost.stderr.String(), seed),
		"other users can read the seed")
	args = append(args, "--token-seed-file", seedPath)
	newCLIRun(t, env, args...).assertExitCode(4).assertStderr(seedPath)
	g.newCommand(args...).assertExitCode(0).assertStderr("2 unchanged", "2 generated tokens")
	g.post("/devices?dryRun=true", string(must(os.ReadFile(tokensPath)))).
		assertStatus(http.StatusOK, "unchanged", "2", "replacedTokens", "0")
}

func TestCLIAddDoesNotOverwriteAConcurrentlyRegisteredDevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(g.url)))
	forward.ModifyResponse = func(response *http.Response) error {
		if response.Request.URL.Query().Get("dryRun") == "true" {
			g.post("/devices", `{"id":"pump","name":"Theirs"}`)
		}
		return nil
	}
	proxy := httptest.NewServer(forward)
	defer proxy.Close()
	g.newCommand("devices", "add", "pump", "--name", "Mine", "--url", proxy.URL).assertExitCode(2).assertStderr("exists")
	g.get("/devices/pump").assertStatus(http.StatusOK, "name", "Theirs")
}
