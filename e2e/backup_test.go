package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

func TestBackupOfRunningGatewayIsConsistent(t *testing.T) {
	t.Parallel()
	g := startGateway(t, longRetentionConfig)
	appKey := g.writeFormatFixture()
	backupPath := filepath.Join(t.TempDir(), "twoway.db")

	// Devices are added in pairs during the backup, so a consistent snapshot has an even number of them.
	addPair := func(i int) *apiResponse {
		return g.post("/devices", fmt.Sprintf(`[{"id":"new-%d-a"},{"id":"new-%[1]d-b"}]`, i))
	}
	addPair(0).assertStatus(http.StatusOK)
	stop := make(chan struct{})
	lastResponse := make(chan *apiResponse, 1)
	go func() {
		for i := 1; ; i++ {
			added := addPair(i)
			select {
			case <-stop:
			default:
				if added.status == http.StatusOK {
					continue
				}
			}
			lastResponse <- added
			return
		}
	}()
	g.newCommand("backup", "--data", g.data, backupPath).
		assertExitCode(0).assertStdout("").assertStderr("Open persistent commands: 2")
	close(stop)
	receiveWithTimeout(t, "the last write", lastResponse).assertStatus(http.StatusOK)
	g.get("/calls?state=queued").assertStatus(http.StatusOK, "calls.#.method", `["second","first"]`)
	if mode := must(os.Stat(backupPath)).Mode(); mode != 0o600 {
		t.Errorf("the backup has mode %v, expected 0600", mode)
	}

	data := t.TempDir()
	if err := os.Rename(backupPath, filepath.Join(data, "gateway.db")); err != nil {
		t.Fatal(err)
	}
	restored := runGateway(t, data, buildServeArgs(data)).waitUntilReady()
	addedCount := must(strconv.Atoi(restored.get("/devices?q=new-&limit=10000").getField("devices.#")))
	if addedCount == 0 || addedCount%2 != 0 {
		t.Errorf("the backup has %d of the paired devices, expected a positive even number", addedCount)
	}
	restored.assertFixtureData(appKey)
	restored.assertFixtureCommandsFailed()
}

func TestBackupDirectoryIsCompleteDataDirectory(t *testing.T) {
	t.Parallel()
	data, backupDirectory := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "copy")+"/"
	// Without GATEWAY_API_KEY, both the gateway and the commands use admin.key.
	serve := func(data string) *gateway {
		return attachToGateway(startProcess(t, nil, gatewayBinary, buildServeArgs(data)...), "").waitUntilReady()
	}
	g := serve(data)
	g.newCommand("devices", "add", "pump").assertExitCode(1).assertStderr("unauthorized")
	token := g.newCommand("devices", "add", "pump", "--data", data).assertExitCode(0).getStdout()
	g.newCommand("backup", "--config", writeFile(t, "gateway.yaml", "data: "+data), backupDirectory).assertExitCode(0)

	restored := serve(backupDirectory)
	restored.newCommand("devices", "--data", data, "--json").assertExitCode(0).assertStdoutJSON("devices.#.id", `["pump"]`)
	connectMQTT(t, restored.mqtt, withUsername(token))
}

func TestBackupRejectsExistingTarget(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	existingPath := writeFile(t, "precious.db", "yesterday")
	directory := filepath.Dir(existingPath)
	g.newCommand("backup", "--data", g.data, existingPath).assertExitCode(1).assertStderr("overwrites nothing")
	g.newCommand("backup", "--data", g.data, directory).assertExitCode(1).assertStderr("overwrites nothing")
	g.newCommand("backup", filepath.Join(directory, "new.db")).assertExitCode(1).assertStderr("--data")
	if len(must(os.ReadDir(directory))) != 1 || string(must(os.ReadFile(existingPath))) != "yesterday" {
		t.Error("a rejected backup changed the target directory")
	}
}
