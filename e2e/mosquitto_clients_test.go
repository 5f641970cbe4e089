package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"
)

func TestMosquittoClientsWorkAsDeviceAndApplication(t *testing.T) {
	t.Parallel()
	for version, qos := range map[string]string{"mqttv31": "0", "mqttv311": "2", "mqttv5": "1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			g := startGateway(t, "")
			g.registerDevices("lamp")
			host, port, _ := net.SplitHostPort(g.mqtt)
			device := []string{"-u", getToken("lamp")}
			application := []string{"-u", "app", "-P", adminKey}
			startClient := func(name string, credentialArgs []string, args ...string) *process {
				connectionArgs := []string{"-h", host, "-p", port, "-V", version, "-q", qos}
				return startProcess(t, nil, findProgram(t, name), slices.Concat(connectionArgs, credentialArgs, args)...)
			}
			publish := func(credentialArgs []string, args ...string) {
				p := startClient("mosquitto_pub", credentialArgs, args...)
				if p.waitForExit() != 0 || p.getOutput() != "" {
					t.Fatalf("mosquitto_pub failed")
				}
			}

			publish(device, "-t", "devices/lamp/state", "-m", "on", "-r")
			app := startClient("mosquitto_sub", application, "-v", "-t", "devices/#")
			app.waitForOutput(`devices/lamp/state on\n`)
			lamp := startClient("mosquitto_sub", device, "-v", "-t", "devices/lamp/rpc/request/+", "-t", "devices/lamp/config",
				"--will-topic", "devices/lamp/status", "--will-payload", "offline")
			g.waitForField("/devices/lamp", "online", "true")

			for _, method := range []string{"first", "second"} {
				call := g.postAsync("/twoway/lamp", newSlowCallBody(method))
				id := lamp.waitForOutput(`devices/lamp/rpc/request/(\S+) \{"method":"` + method + `","params":null\}\n`)[1]
				publish(device, "-t", "devices/lamp/rpc/response/"+id, "-m", `{"ok":true}`)
				call.wait().assertReply(`{"ok":true}`)
			}
			publish(application, "-t", "devices/lamp/config", "-m", "dim")
			lamp.waitForOutput(`devices/lamp/config dim\n`)
			lamp.kill()
			app.waitForOutput(`devices/lamp/status offline\n`)
			if strings.Contains(app.getOutput(), "/rpc/") {
				t.Error("the application received a command or a reply")
			}
		})
	}
}
