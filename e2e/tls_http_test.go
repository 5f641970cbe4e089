package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestHTTP2SupportsCallsAndCancellation(t *testing.T) {
	t.Parallel()
	g := startSecureGateway(t, "", "")
	g.patch("/limits", `{"device":1}`).assertStatus(http.StatusOK)
	lamp := g.addDevice("lamp", 1)
	finish := g.holdPermit("lamp", lamp)
	waiter := g.postAsync("/twoway/lamp", newSlowCallBody("abandoned"))
	g.waitForField("/status", "waiting", "1")
	waiter.disconnect()
	g.waitForField("/status", "waiting", "0")
	finish()
	g.assertRoundTrip("lamp", lamp) // fails if the abandoned command arrives

	g.post("/twoway/lamp", strings.Repeat(" ", 2<<20)).assertStatus(http.StatusRequestEntityTooLarge, "code", "too_large")
	g.post("/twoway/lamp", `{"method":"m","timeout":"100ms"}`).assertStatus(http.StatusGatewayTimeout, "code", "timeout")
}

func TestIdleHTTP2StreamsOutliveTheTimeouts(t *testing.T) {
	t.Parallel()
	g := startSecureGateway(t, "writeTimeout: 1s, bodyTimeout: 2s", "")
	lamp := g.addDevice("lamp", 1)
	events := g.openEventStream("")
	batch := g.postAsync("/batch", `{"device":"lamp","method":"batched","timeout":"1m"}`)
	batched := lamp.ack(lamp.nextCommand("batched"))
	finish := g.holdPermit("lamp", lamp)

	// The timeout of a later request without a body proves that both timeouts have elapsed.
	body, bodyWriter := io.Pipe()
	defer func() { _ = bodyWriter.Close() }()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, g.url+"/twoway/lamp", body))
	request.Header.Set("Authorization", "Bearer "+adminKey)
	response := must(g.client.Do(request)) //nolint:bodyclose // closed below; the linter does not follow must
	text := string(must(io.ReadAll(response.Body)))
	if err := response.Body.Close(); err != nil {
		t.Fatal(err)
	}
	if response.ProtoMajor != 2 || !strings.Contains(text, "http.bodyTimeout") {
		t.Fatalf("got %s %s", response.Proto, text)
	}

	lamp.reply(batched, `1`)
	batch.wait().assertLines("status", map[string]int{"200": 1}, `{"total":1,"succeeded":1,"failed":0,"skipped":0}`)
	events.assertEvent("call", "method", "batched")
	finish()
}

func TestStalledHTTP2StreamIsResetWithoutClosingItsConnection(t *testing.T) {
	t.Parallel()
	g := startSecureGateway(t, "writeTimeout: 1s", "")
	g.client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
	g.client.CloseIdleConnections()
	lamp := g.addDevice("lamp", 1)
	lamp.serveCommands(echoPayload)
	const calls = 40
	call := fmt.Sprintf(`{"device":"lamp","method":"load","params":%q}`, strings.Repeat("x", 500_000))
	//nolint:bodyclose // closed below; the linter does not follow must
	response := must(g.openRequest(t.Context(), http.MethodPost, "/batch?concurrency=1", strings.Repeat(call, calls)))
	defer func() { _ = response.Body.Close() }()
	g.waitUntilIdle() // over the same connection, once the batch has released its body
	text, err := io.ReadAll(response.Body)
	if err == nil || strings.Count(string(text), "\n") >= calls {
		t.Errorf("the response was not aborted: %d bytes (%v)", len(text), err)
	}
}

func TestHTTPClientCARequiresBothCertificateAndAPIKey(t *testing.T) {
	t.Parallel()
	ca := newCertificateAuthority(t, "servers")
	callerCA := newCertificateAuthority(t, "callers")
	config := fmt.Sprintf("http: {tls: {%s, clientCA: %q}}", ca.issueCertificate("gateway").formatSettings(),
		callerCA.certFile)
	g := launchGateway(t, config, "--mqtt", "127.0.0.1:0")
	g.get("/healthz").assertStatus(http.StatusBadRequest) // without TLS
	for _, clientCert := range []*credential{nil, ca.issueCertificate("app")} {
		g.useHTTPS(ca.newClientConfig(clientCert))
		if g.get("/healthz").err == nil {
			t.Error("a caller was accepted without a certificate from the CA")
		}
	}
	lampConfig := ca.newClientConfig(callerCA.issueCertificate("lamp"))
	g.useHTTPS(lampConfig.Clone())
	g.withAPIKey("").get("/status").assertStatus(http.StatusUnauthorized)
	g.registerDevices("lamp")
	operator := callerCA.issueCertificate("operator")
	g.newCommand("devices", "list", "--ca", ca.certFile, "--client-cert", operator.certFile, "--client-key",
		operator.keyFile).
		assertExitCode(0).assertStdoutMatches("lamp .*")
	g.newCommand("devices", "list", "--client-cert", operator.certFile, "--client-key", operator.keyFile).
		assertExitCode(1).assertStderr("certificate")

	g.mqtt = g.startWebSocketTunnel(lampConfig)
	assertNotAuthorized(t, g.mqtt) // a caller's certificate does not authenticate a device
	g.assertRoundTrip("lamp", g.connectDevice("lamp", 1))
	_, status := g.dialWebSocket(lampConfig, "mqtt", "Origin", "https://other.example")
	if status != http.StatusForbidden {
		t.Errorf("a cross-origin upgrade with a client certificate got status %d, expected 403", status)
	}
}
