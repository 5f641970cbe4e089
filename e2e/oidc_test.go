package e2e

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/client"
)

func TestTokenActsWithTheKeyOfItsGroups(t *testing.T) {
	t.Parallel()
	p := newIdentityProvider(t).start()
	g := p.startGateway("")
	g.addDevice("pump", 1).serveCommands(echoPayload)
	g.registerDevices("door")

	user := g.withUser(p, "user-1")
	user.get("/console/whoami").assertStatus(http.StatusOK, "name", "pumps", "user.subject", "user-1")
	user.post("/twoway/pump", ordinaryCall).assertStatus(http.StatusOK)
	user.post("/api/rpc/twoway/pump", ordinaryCall).assertStatus(http.StatusOK)
	user.post("/twoway/door", ordinaryCall).assertError(http.StatusForbidden, "forbidden", "not_sent")
	user.get("/keys").assertStatus(http.StatusForbidden)
	g.waitForMetrics(`twoway_oidc_verifications_total{result="valid"}`, "1", "twoway_oidc_provider_up", "1")
	g.post("/api/auth/login", fmt.Sprintf(`{"password":%q}`, user.key)).assertStatus(http.StatusUnauthorized)

	user.newCommand("call", "pump", "start").assertExitCode(0)
	must(must(client.New(g.url, client.Options{Key: user.key})).Call(t.Context(), "pump", client.Command{Method: "stop"}))

	g.withUser(p, "owner").get("/keys").assertStatus(http.StatusOK)
	g.withUser(p, "auditor").post("/twoway/pump", ordinaryCall).assertStatus(http.StatusForbidden).
		assertDetailContains("viewer")
	guest := g.withUser(p, "guest")
	guest.get("/status").assertStatus(http.StatusForbidden).assertDetailContains("groups", "oidc.keys")
	guest.post("/twoway/pump", ordinaryCall).assertError(http.StatusForbidden, "forbidden", "not_sent")
	g.withUser(p, "technician").get("/status").assertStatus(http.StatusUnauthorized).assertDetailContains(`"installer"`)

	stream := user.openEventStream("?device=pump-2")
	g.delete("/keys/pumps").assertStatus(http.StatusNoContent)
	stream.assertEvent("end", "reason", "the API key was deleted")
	user.get("/console/whoami").assertStatus(http.StatusOK, "name", "readers")
	g.withUser(p, "user-2").get("/status").assertStatus(http.StatusUnauthorized)
}

func TestInvalidTokensAreRejectedWithAReason(t *testing.T) {
	t.Parallel()
	p := newIdentityProvider(t).start()
	g := p.startGateway("")
	signClaims := func(overrides map[string]any) string { return g.withClaims(p, overrides).key }
	valid := strings.Split(signClaims(nil), ".")
	asAdmin := strings.Split(signClaims(map[string]any{"groups": "admins"}), ".")
	unsignedHeader := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))
	publicKey := must(x509.MarshalPKIXPublicKey(p.Keys[0].Public().Key))
	for _, c := range []struct{ token, reason string }{
		{signClaims(map[string]any{"iss": p.Issuer + "/other"}), "different provider"},
		{p.issueToken("user-1", "https://other.example.com"), "audience"},
		{signClaims(map[string]any{"aud": "console"}), "audience"},
		{signClaims(map[string]any{"exp": time.Now().Unix() - 1}), "expired"},
		{signClaims(map[string]any{"exp": nil}), "expired"},
		{signClaims(map[string]any{"nbf": time.Now().Add(time.Hour).Unix()}), "nbf"},
		{signClaims(map[string]any{"sub": ""}), "sub claim"},
		{signClaims(map[string]any{"sub": "a\x00"}), "sub claim"},
		{unsignedHeader + "." + valid[1] + ".", `algorithm "none"`},
		{p.signToken(jose.HS256, publicKey, nil), `algorithm "HS256"`},
		{p.signToken(jose.RS512, p.Keys[0], nil), `algorithm "RS512"`}, // the provider does not announce it
		{"tws_" + p.signToken(jose.HS256, publicKey, nil), "session token"},
		{valid[0] + "." + asAdmin[1] + "." + valid[2], "signature"},
		{"a.b.c", "JWT"},
	} {
		caller := g.withAPIKey(c.token)
		var response *apiResponse
		waitUntil(t, "no refresh is pending", func() bool {
			response = caller.post("/twoway/pump", ordinaryCall)
			return response.status != http.StatusServiceUnavailable
		})
		response.assertError(http.StatusUnauthorized, "unauthorized", "not_sent").assertDetailContains(c.reason)
		if strings.Contains(response.body+g.getOutput(), c.token) {
			t.Errorf("the response or the log contains the token that is rejected for %q", c.reason)
		}
	}
	g.withAPIKey(strings.Join(asAdmin, ".")).get("/keys").assertStatus(http.StatusOK)
	g.withClaims(p, map[string]any{"exp": 1}).post("/api/rpc/twoway/pump", ordinaryCall).
		assertStatus(http.StatusUnauthorized, "errorCode", "11")
}

func (g *gateway) waitForStatusCode(expected int) {
	g.t.Helper()
	waitUntil(g.t, fmt.Sprint("GET /status responds with ", expected), func() bool {
		return g.get("/status").status == expected
	})
}

func TestSigningKeyRotationNeedsNoRestart(t *testing.T) {
	t.Parallel()
	p := newIdentityProvider(t).start()
	onDemand := p.startGateway("")
	periodic := p.startGateway("  refreshInterval: 100ms\n")
	oldToken := p.issueToken("user-1", tokenAudience)

	p.Keys = []jose.JSONWebKey{newSigningKey("second"), p.Keys[0]}
	onDemand.withUser(p.start(), "user-1").waitForStatusCode(http.StatusOK)
	onDemand.withAPIKey(oldToken).get("/status").assertStatus(http.StatusOK)
	periodic.withAPIKey(oldToken).get("/status").assertStatus(http.StatusOK)

	p.Keys = p.Keys[:1]
	p.start()
	periodic.withAPIKey(oldToken).waitForStatusCode(http.StatusUnauthorized)
	periodic.withUser(p, "user-1").get("/status").assertStatus(http.StatusOK)
}

func TestUnknownKeyIDsCauseFewProviderRequests(t *testing.T) {
	t.Parallel()
	p := newIdentityProvider(t).start()
	startedAt := time.Now()
	g := p.startGateway("")
	var callers []*gateway
	for i := range 20 {
		key := jose.JSONWebKey{Key: p.Keys[0].Key, KeyID: fmt.Sprint("unknown-", i)}
		callers = append(callers, g.withAPIKey(p.signToken(jose.RS256, key, nil)))
	}
	measureCallRate(300, 4, func(n int) {
		status := callers[n%len(callers)].get("/status").status
		if status != http.StatusUnauthorized && status != http.StatusServiceUnavailable {
			t.Errorf("status is %d for an unknown key id", status)
		}
	})
	// The first refresh, a burst of three, and then one every five seconds.
	maxCount := 1 + 3 + int64(time.Since(startedAt)/(5*time.Second))
	if actual := p.keyRequestCount.Load(); actual > maxCount {
		t.Errorf("the provider got %d requests for its keys, expected at most %d", actual, maxCount)
	}
	g.withUser(p, "user-1").get("/status").assertStatus(http.StatusOK)
}

func TestProviderOutageAffectsOnlyUnknownSigningKeys(t *testing.T) {
	t.Parallel()
	p := newIdentityProvider(t)
	g := startGateway(t, p.formatConfig()+"  refreshInterval: 100ms\n").createGroupKeys()
	pump := g.addDevice("pump", 1)
	assertAPIKeysWork := func() {
		t.Helper()
		g.assertRoundTrip("pump", pump)
		g.get("/readyz").assertStatus(http.StatusOK)
		g.withAPIKey("wrong").get("/status").assertStatus(http.StatusUnauthorized)
	}
	g.waitForOutput("the identity provider is unavailable")
	user := g.withClaims(p, nil)
	user.post("/twoway/pump", ordinaryCall).assertError(http.StatusServiceUnavailable, "unavailable", "not_sent").
		assertDetailContains("identity provider")
	g.post("/oidc/authorize", `{"redirectUri":"http://127.0.0.1/"}`).assertStatus(http.StatusServiceUnavailable)
	assertAPIKeysWork()

	p.start()
	user.waitForStatusCode(http.StatusOK)
	unknownKey := jose.JSONWebKey{Key: p.Keys[0].Key, KeyID: "unknown"}
	assertOnlyUnknownKeyFails := func(subject string) {
		t.Helper()
		g.withAPIKey(p.signToken(jose.RS256, unknownKey, nil)).waitForStatusCode(http.StatusServiceUnavailable)
		g.withClaims(p, map[string]any{"sub": subject}).get("/status").assertStatus(http.StatusOK)
		assertAPIKeysWork()
	}
	p.signal(syscall.SIGSTOP)
	assertOnlyUnknownKeyFails("while the provider hangs")
	p.stop()
	g.waitForMetrics("twoway_oidc_provider_up", "0")
	assertOnlyUnknownKeyFails("while the provider is down")
}

// runWithProvider runs test on one node and in a cluster, where the devices connect to another node than g.
func runWithProvider(t *testing.T, test func(p *identityProvider, g *gateway)) {
	p := newIdentityProvider(t).start()
	runOnOneAndTwoNodes(t, p.formatConfig(), func(g *gateway) { test(p, g.createGroupKeys().waitForProvider()) })
}

func TestRecordsAndIdempotencyKeysBelongToTheSubject(t *testing.T) {
	t.Parallel()
	runWithProvider(t, func(p *identityProvider, g *gateway) {
		g.addDevice("pump", 1).serveCommands(echoPayload)
		first := g.withClaims(p, nil)
		second := g.withClaims(p, map[string]any{"sub": "pumps"}) // also the name of its API key
		promoted := g.withClaims(p, map[string]any{"groups": "admins"})
		sameKey := g.withAPIKey(g.post("/keys/pumps/rotate", `{"grace":"1h"}`).assertStatus(http.StatusOK).getField("key"))

		stream := g.openEventStream("")
		id := first.postUntilSent("/twoway/pump", ordinaryCall).assertStatus(http.StatusOK).header.Get("X-Transaction-Id")
		g.get("/calls/"+id).assertStatus(http.StatusOK, "key", "pumps", "subject", "user-1")
		g.newCommand("calls", "show", id).assertExitCode(0).assertStdoutMatches(`subject +user-1`)
		stream.skipToCall(id, "user-1")

		const job = `{"devices":["pump"],"method":"start"}`
		for _, c := range []struct{ path, body string }{
			{"/twoway/pump", ordinaryCall}, {"/twoway/pump", persistentCall}, {"/jobs", job},
		} {
			isReplayed := func(caller *gateway) bool {
				response := caller.post(c.path, c.body, idempotencyKeyHeader, c.body)
				if response.status/100 != 2 {
					g.t.Fatalf("response to %s is %d %s", c.body, response.status, response.body)
				}
				return response.header.Get("Idempotent-Replayed") == "true"
			}
			actual := fmt.Sprint(isReplayed(first), isReplayed(second), isReplayed(sameKey),
				isReplayed(first), isReplayed(second), isReplayed(sameKey), isReplayed(promoted))
			if expected := "false false false true true true true"; actual != expected {
				g.t.Errorf("the replays of %s are %s, expected %s", c.body, actual, expected)
			}
		}
		for _, body := range []string{ordinaryCall, persistentCall} {
			path := "/calls?idempotencyKey=" + url.QueryEscape(body)
			g.waitForField(path, "[calls.#,calls.#.subject]", `[3,["pumps","user-1"]]`)
		}
		jobID := g.get("/jobs").getField(`jobs.#(subject=="user-1").id`)
		g.waitForField("/calls?job="+jobID, "calls.#.[state,subject]", `[["succeeded","user-1"]]`)
		promoted.post("/jobs", job, idempotencyKeyHeader, "unscoped").assertStatus(http.StatusCreated)
		first.post("/jobs", job, idempotencyKeyHeader, "unscoped").assertStatus(http.StatusUnprocessableEntity).
			assertDetailContains("outside the scope")

		const batch = `{"device":"pump","method":"stop"}`
		for _, caller := range []*gateway{first, second, first} {
			caller.post("/batch", batch, idempotencyKeyHeader, "batch").assertStatus(http.StatusOK)
		}
		g.get("/calls?method=stop").assertStatus(http.StatusOK, "calls.#.subject", `["pumps","user-1"]`)
		first.post("/schedules", `{"name":"leap","cron":"0 0 29 2 *","job":`+job+`}`).
			assertStatus(http.StatusCreated, "subject", "user-1")
		g.get("/schedules/leap").assertStatus(http.StatusOK, "subject", "user-1")
		g.waitForField("/jobs", `jobs.#(state!="succeeded")#`, "[]")
	})
}

// skipToCall reads up to the event of the call id, and checks its subject.
func (s *eventStream) skipToCall(id, subject string) {
	s.t.Helper()
	for {
		name, data := s.next()
		if name != "" && gjson.Get(data, "transactionId").Str != id {
			continue
		}
		if actual := gjson.Get(data, "subject").Str; actual != subject {
			s.t.Fatalf("the subject in the event of call %s is %q, expected %q", id, actual, subject)
		}
		return
	}
}

// retryWithLongerLifetime calls attempt until that reports that its token has lasted through its setup.
func retryWithLongerLifetime(t testing.TB, attempt func(lifetimeSeconds int) (wasInTime bool)) {
	t.Helper()
	for lifetimeSeconds := 2; lifetimeSeconds <= 32; lifetimeSeconds *= 2 {
		wasInTime := attempt(lifetimeSeconds)
		if wasInTime {
			return
		}
	}
	t.Fatal("every token has expired before the end of the setup")
}

func TestTokenExpiryEndsOpenRequestsButNotStoredCommands(t *testing.T) {
	t.Parallel()
	runWithProvider(t, func(p *identityProvider, g *gateway) {
		retryWithLongerLifetime(g.t, func(lifetimeSeconds int) bool {
			online, offline := fmt.Sprint("pump-online-", lifetimeSeconds), fmt.Sprint("pump-offline-", lifetimeSeconds)
			device := g.addDevice(online, 0)
			g.registerDevices(offline)
			user := g.withClaims(p, map[string]any{"exp": time.Now().Unix() + int64(lifetimeSeconds)})
			sent := user.postAsync("/twoway/"+online, waitForDeviceBody)
			queued := user.postAsync("/twoway/"+offline, waitForDeviceBody)
			batch := user.postAsync("/batch", `{"device":"`+offline+`",`+waitForDeviceBody[1:])
			stored := user.post("/twoway/"+offline, `{"method":"stored","persistent":true,"timeout":"5m"}`)
			stream := user.get("/events?device=" + offline)

			user.get("/status").assertStatus(http.StatusUnauthorized).assertDetailContains("expired")
			sentResponse := sent.wait().assertStatus(http.StatusUnauthorized).assertDetailContains("expired")
			queuedResponse := queued.wait().assertStatus(http.StatusUnauthorized).assertDetailContains("expired")
			batchResponse := batch.wait()
			wasSent := g.get("/calls?device="+online).getField("calls.0.state") == "running"
			if wasSent {
				device.reply(device.nextCommand("unlock"), "true")
			}
			g.waitUntilIdle()
			wasQueued := g.get("/calls/"+queuedResponse.getField("transactionId")).status == http.StatusOK
			if !wasSent || !wasQueued || stored.status != http.StatusAccepted ||
				stream.status != http.StatusOK || batchResponse.status != http.StatusOK {
				return false
			}
			sentResponse.assertError(http.StatusUnauthorized, "unauthorized", "sent")
			g.get("/calls/"+queuedResponse.getField("transactionId")).
				assertStatus(http.StatusOK, "code", "unauthorized", "delivery", "not_sent")
			if !strings.Contains(stream.body, "event: end\ndata: {\"reason\":\"the token has expired") {
				g.t.Errorf("the stream has not ended with the token's expiry: %s", stream.body)
			}
			device = g.connectDevice(offline, 0)
			device.reply(device.nextCommand("stored"), "true")
			g.waitForField(stored.header.Get("Location"), "[state,subject]", `["succeeded","user-1"]`)
			g.assertRoundTrip(offline, device)
			return true
		})
	})
}

func TestAuditLogNamesTheSubject(t *testing.T) {
	t.Parallel()
	p := newIdentityProvider(t).start()
	logPath := filepath.Join(t.TempDir(), "audit.log")
	g := p.startGateway("audit: {file: " + logPath + "}")
	g.addDevice("pump", 1).serveCommands(echoPayload)
	callback := g.authorizeUser("owner")
	owner := g.withAPIKey(g.completeSignIn(callback).assertStatus(http.StatusOK).getField("token"))
	owner.registerDevices("door")
	g.waitForCompletion(owner.post("/twoway/pump", persistentCall).getField("transactionId"))
	jobID := owner.post("/jobs", `{"devices":["pump"],"method":"start"}`).getField("id")
	g.waitForField("/jobs/"+jobID, "state", "succeeded")
	g.stop()

	text := string(must(os.ReadFile(logPath)))
	for _, message := range []string{
		"signed in", "device saved", "sending command", "call", "persistent command ended", "job created", "job ended",
	} {
		if expected := `"msg":"` + message + `","key":"admin","subject":"owner"`; !strings.Contains(text, expected) {
			t.Errorf("the audit log does not contain %s:\n%s", expected, text)
		}
	}
	for _, secret := range []string{owner.key, callback.Code, callback.Verifier} {
		if strings.Contains(text+g.getOutput(), secret) {
			t.Errorf("a log contains the secret %s", secret)
		}
	}
}
