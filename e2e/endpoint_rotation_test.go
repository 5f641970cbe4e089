package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// A signatureRecorder is an endpoint that lets a test find out which secrets have signed a request.
type signatureRecorder struct {
	t        testing.TB
	url      string
	requests chan *receivedRequest
}

func startSignatureRecorder(t testing.TB) *signatureRecorder {
	r := &signatureRecorder{t: t, requests: make(chan *receivedRequest, 16)}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // an incomplete body fails the verification
		r.requests <- &receivedRequest{header: request.Header, body: string(body)}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// findSigners returns those of secrets with which the next request is valid.
func (r *signatureRecorder) findSigners(secrets ...string) []string {
	r.t.Helper()
	request := receiveWithTimeout(r.t, "a signed request", r.requests)
	return slices.DeleteFunc(slices.Clone(secrets), func(secret string) bool {
		return must(standardwebhooks.NewWebhook(secret)).Verify([]byte(request.body), request.header) != nil
	})
}

func (r *signatureRecorder) assertSigners(secrets []string, expected ...string) {
	r.t.Helper()
	if actual := r.findSigners(secrets...); !slices.Equal(actual, expected) {
		r.t.Fatalf("the request is signed with %v, expected %v", actual, expected)
	}
}

func TestRotatedWebhookSignsWithBothSecretsDuringGrace(t *testing.T) {
	t.Parallel()
	r := startSignatureRecorder(t)
	g := startGateway(t, "")
	definition := fmt.Sprintf(`{"name":"billing","url":%q,"events":["presence"]}`, r.url)
	secrets := []string{g.post("/webhooks", definition).assertStatus(http.StatusCreated).getField("secret")}
	rotateSecret := func(body string) {
		secrets = append(secrets, g.post("/webhooks/billing/rotate", body).assertStatus(http.StatusOK).getField("secret"))
	}
	rotateSecret(`{"grace":"1h"}`)
	g.patch("/webhooks/billing", fmt.Sprintf(`{"url":"%s/moved"}`, r.url)).assertStatus(http.StatusOK, "secret", "")
	g.waitForOutput(`webhook rotated`)
	g.stop()
	if output := g.getOutput(); strings.Contains(output, secrets[1]) {
		t.Errorf("the log has the secret: %s", output)
	}

	g = g.restart()
	if g.get("/webhooks/billing").getField("graceEndsAt") == "" {
		t.Error("the webhook has no graceEndsAt")
	}
	g.addDevice("pump", 1)
	r.assertSigners(secrets, secrets...)

	rotateSecret(`{"grace":"100ms"}`)
	g.waitForField("/webhooks/billing", "graceEndsAt", "")
	g.post("/webhooks/billing/test", "").assertStatus(http.StatusOK)
	r.assertSigners(secrets, secrets[2])

	for range 4 {
		rotateSecret(`{"grace":"1h"}`)
	}
	g.post("/webhooks/billing/rotate", `{"grace":"1h"}`).assertStatus(http.StatusBadRequest).assertDetailContains("grace")
	g.post("/webhooks/billing/rotate", `{"grace":"soon"}`).assertStatus(http.StatusBadRequest).
		assertDetailContains("grace")
	g.post("/handlers/billing/rotate", "").assertStatus(http.StatusNotFound)
	g.withNewKey(`{"name":"app","role":"caller"}`).post("/webhooks/billing/rotate", "").assertStatus(http.StatusForbidden)
	secrets = append(secrets, g.newCommand("webhooks", "rotate", "billing").assertExitCode(0).getStdout())
	g.post("/webhooks/billing/test", "").assertStatus(http.StatusOK)
	r.assertSigners(secrets, secrets[len(secrets)-1])
}

func TestRotatedHandlerSecretReachesEveryNode(t *testing.T) {
	t.Parallel()
	r := startSignatureRecorder(t)
	nodes := startCluster(t, 2, "").nodes
	definition := fmt.Sprintf(`{"name":"pins","url":%q,"methods":["check"]}`, r.url)
	secrets := []string{
		nodes[0].post("/handlers", definition).assertStatus(http.StatusCreated).getField("secret"),
		nodes[1].newCommand("handlers", "rotate", "pins", "--grace", "1h").assertExitCode(0).getStdout(),
	}
	nodes[0].waitForField("/handlers/pins", "graceEndsAt", nodes[1].get("/handlers/pins").getField("graceEndsAt"))
	nodes[0].post("/handlers/pins/test", "").assertStatus(http.StatusOK)
	r.assertSigners(secrets, secrets...)
}
