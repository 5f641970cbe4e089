package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twoway/twoway/simdevice"
)

func TestMosquittoClientWithCertificateRepliesToCurlOverHTTP2(t *testing.T) {
	t.Parallel()
	g := startSecureGateway(t, "", "")
	g.registerDevices("lamp")
	clientCert := g.deviceCA.issueCertificate("lamp")
	host, port, _ := net.SplitHostPort(g.mqtts)
	connectionArgs := []string{
		"-h", host, "-p", port, "--cafile", g.ca.certFile, "--cert", clientCert.certFile, "--key", clientCert.keyFile,
	}
	startClient := func(program string, args ...string) *process {
		return startProcess(t, nil, findProgram(t, program), slices.Concat(connectionArgs, args)...)
	}
	lamp := startClient("mosquitto_sub", "-v", "-t", "devices/lamp/rpc/request/+")
	g.waitForField("/devices/lamp", "online", "true")

	curl := startProcess(t, nil, findProgram(t, "curl"), "-sS", "--http2", "--noproxy", "*", "--cacert", g.ca.certFile,
		"-w", " over HTTP/%{http_version}",
		"-H", "Authorization: Bearer "+adminKey, g.url+"/twoway/lamp", "-d", newSlowCallBody("get"))
	id := lamp.waitForOutput(`devices/lamp/rpc/request/(\S+) `)[1]
	reply := startClient("mosquitto_pub", "-q", "1", "-t", "devices/lamp/rpc/response/"+id, "-m", "true")
	curl.waitForOutput(`^true over HTTP/2$`)
	if reply.waitForExit() != 0 {
		t.Error("mosquitto_pub failed")
	}
}

func TestSimulatedDevicesConnectOverTLSAndWebSocket(t *testing.T) {
	t.Parallel()
	plain := startGateway(t, "")
	secure := startSecureGateway(t, "", "")
	formatWebSocketURL := func(g *gateway) string { return "ws" + strings.TrimPrefix(g.url, "http") + "/mqtt" }
	large := `"` + strings.Repeat("x", 200_000) + `"`
	for _, c := range []struct {
		g      *gateway
		config simdevice.Config
	}{
		{plain, simdevice.Config{ID: "ws", Broker: formatWebSocketURL(plain), Token: getToken("ws")}},
		{secure.gateway, simdevice.Config{
			ID: "wss", Broker: formatWebSocketURL(secure.gateway), Token: getToken("wss"), TLS: secure.ca.newClientConfig(nil),
		}},
		{secure.gateway, simdevice.Config{
			ID: "mqtts", Broker: "mqtts://" + secure.mqtts,
			TLS: secure.ca.newClientConfig(secure.deviceCA.issueCertificate("mqtts")),
		}},
	} {
		c.g.registerDevices(c.config.ID)
		device := must(simdevice.Start(t.Context(), c.config))
		t.Cleanup(device.Close)
		c.g.post("/twoway/"+c.config.ID, `{"method":"echo","params":`+large+`}`).assertReply(large)
	}
}
