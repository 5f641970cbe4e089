package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// endpointKinds holds each collection's path, and the fields that it requires besides name and url.
var endpointKinds = map[string]string{"/webhooks": `"events":["job"]`, "/handlers": `"methods":["check*"]`}

func TestEndpointsAreCreatedListedChangedAndDeleted(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	g := startGateway(t, "endpoints: {maxWebhooks: 3, maxHandlers: 3}")
	caller := g.withNewKey(`{"name":"app","role":"caller"}`)
	for path, fields := range endpointKinds {
		collection := path[1:]
		g.get(path).assertStatus(http.StatusOK, collection, "[]", "next", "")
		created := r.addEndpoint(g, path, "b", fields)
		if secret := created.getField("secret"); !strings.HasPrefix(secret, "whsec_") {
			t.Fatalf("secret is %q, expected the prefix whsec_", secret)
		}
		r.addEndpoint(g, path, "c", fields)
		r.addEndpoint(g, path, "a", fields)
		g.post(path, fmt.Sprintf(`{"name":"a","url":%q,%s}`, r.server.URL, fields)).
			assertStatus(http.StatusBadRequest).assertDetailContains("name", "exists")
		g.post(path, fmt.Sprintf(`{"name":"d","url":%q,%s}`, r.server.URL, fields)).
			assertStatus(http.StatusRequestEntityTooLarge).assertDetailContains("endpoints.max")

		page := g.get(path+"?limit=2").
			assertStatus(http.StatusOK, collection+".#.name", `["a","b"]`, collection+".#.secret", "[]")
		g.get(path+"?limit=2&after="+page.getField("next")).
			assertStatus(http.StatusOK, collection+".#.name", `["c"]`, "next", "")
		g.get(path+"/b").assertStatus(http.StatusOK, "id", created.getField("id"), "secret", "")

		for _, route := range []string{"GET ", "POST ", "GET /b", "PATCH /b", "DELETE /b", "POST /b/test"} {
			method, suffix, _ := strings.Cut(route, " ")
			caller.send(method, path+suffix, "").assertStatus(http.StatusForbidden)
		}

		g.delete(path + "/b").assertStatus(http.StatusNoContent)
		for _, route := range []string{"GET /b", "PATCH /b", "DELETE /b", "POST /b/test"} {
			method, suffix, _ := strings.Cut(route, " ")
			g.send(method, path+suffix, "{}").assertStatus(http.StatusNotFound, "code", "not_found")
		}
		recreated := r.addEndpoint(g, path, "b", fields)
		if recreated.getField("id") == created.getField("id") || recreated.getField("secret") == created.getField("secret") {
			t.Errorf("the recreated endpoint %s has the id or secret of %s", recreated.body, created.body)
		}
	}

	g.patch("/webhooks/a", `{"devices":["valve-*"]}`).
		assertStatus(http.StatusOK, "events", `["job"]`, "devices", `["valve-*"]`, "backlog", "0")
	g.patch("/webhooks/c", `{"devices":["x"]}`).assertStatus(http.StatusOK)
	g.patch("/webhooks/c", `{"name":"c","events":null,"devices":null}`).
		assertStatus(http.StatusOK, "events", `["call"]`, "devices", "")
	g.patch("/handlers/a", `{"timeout":1500}`).assertStatus(http.StatusOK, "timeout", "1.5s", "methods", `["check*"]`)
	g.get("/handlers/c").assertStatus(http.StatusOK, "timeout", "5s")

	webhooks, handlers := g.get("/webhooks").body, g.get("/handlers").body
	g.kill()
	g = g.restart()
	g.get("/webhooks").assertReply(webhooks)
	g.get("/handlers").assertReply(handlers)
}

func TestInvalidEndpointIsRejectedAndNotStored(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	g := startGateway(t, "")
	r.addWebhook(g, "valid", `"devices":["a*"]`).assertStatus(http.StatusCreated, "events", `["call"]`)
	r.addHandler(g, "valid", `"methods":["a"]`).assertStatus(http.StatusCreated, "timeout", "5s")
	webhooks, handlers := g.get("/webhooks").body, g.get("/handlers").body
	for _, c := range []struct{ path, field, value string }{
		{"/webhooks", "name", `""`},
		{"/webhooks", "name", `"a/b"`},
		{"/handlers", "name", `".."`},
		{"/handlers", "name", `"` + strings.Repeat("a", 129) + `"`},
		{"/webhooks", "url", `null`},
		{"/webhooks", "url", `"ftp://127.0.0.1/hook"`},
		{"/handlers", "url", `"/hook"`},
		{"/handlers", "url", `7`},
		{"/handlers", "url", `"` + r.server.URL + "/" + strings.Repeat("a", 16<<10) + `"`},
		{"/webhooks", "events", `[]`},
		{"/webhooks", "events", `["calls"]`},
		{"/webhooks", "events", `["call","call"]`},
		{"/webhooks", "events", `"call"`},
		{"/webhooks", "devices", `[]`},
		{"/webhooks", "devices", `[""]`},
		{"/webhooks", "devices", `["a\nb"]`},
		{"/webhooks", "methods", `["a"]`},
		{"/webhooks", "secret", `"whsec_AAAA"`},
		{"/handlers", "methods", `null`},
		{"/handlers", "methods", `[]`},
		{"/handlers", "timeout", `"soon"`},
		{"/handlers", "timeout", `0`},
		{"/handlers", "timeout", `5`},
		{"/handlers", "timeout", `"61s"`},
	} {
		fields := map[string]string{"name": `"new"`, "url": `"` + r.server.URL + `"`}
		if c.path == "/handlers" {
			fields["methods"] = `["a"]`
		}
		fields[c.field] = c.value
		var members []string
		for name, value := range fields {
			members = append(members, fmt.Sprintf("%q:%s", name, value))
		}
		g.post(c.path, "{"+strings.Join(members, ",")+"}").assertStatus(http.StatusBadRequest).assertDetailContains(c.field)
		g.patch(c.path+"/valid", fmt.Sprintf("{%q:%s}", c.field, c.value)).
			assertStatus(http.StatusBadRequest).assertDetailContains(c.field)
	}
	g.post("/webhooks", `{"name":"new"}`).assertStatus(http.StatusBadRequest).assertDetailContains("url")
	g.post("/webhooks/valid/test", `{"method":"a"}`).assertStatus(http.StatusBadRequest).assertDetailContains("method")
	g.get("/webhooks").assertReply(webhooks)
	g.get("/handlers").assertReply(handlers)
}

func TestEndpointTestSendsOneSignedRequest(t *testing.T) {
	t.Parallel()
	r := startReceiver(t)
	g := startGateway(t, "")
	r.addWebhook(g, "billing", "")
	r.addHandler(g, "pins", `"methods":["check*"],"timeout":"1m"`)

	g.post("/webhooks/billing/test", "").assertStatus(http.StatusOK, "ok", "true", "status", "204", "error", "")
	if request := r.nextRequest(); request.getField("[type,data.webhook]") != `["test","billing"]` {
		t.Errorf("the test event is %s", request.body)
	}

	r.respondWith(http.StatusOK, `{"valid":true}`)
	g.post("/handlers/pins/test", `{"device":"locker-1","method":"checkPin","params":{"pin":1.50}}`).
		assertStatus(http.StatusOK, "ok", "true", "body", `{"valid":true}`)
	request := r.nextRequest()
	expected := `{"device":"locker-1","method":"checkPin","params":{"pin":1.50},"transactionId":"` + request.id +
		`","test":true}`
	if request.body != expected {
		t.Errorf("the test call is %s, expected %s", request.body, expected)
	}

	r.respondWith(http.StatusInternalServerError, "")
	g.post("/handlers/pins/test", "").
		assertStatus(http.StatusOK, "ok", "false", "status", "500", "error", "the endpoint responded with HTTP 500")
	if request := r.nextRequest(); request.getField("[method,params]") != `["twoway.test",null]` {
		t.Errorf("the default test call is %s", request.body)
	}
	if count := len(r.listRequests()); count != 3 {
		t.Errorf("the receiver got %d requests, expected 3", count)
	}

	r.suspendResponses()
	g.patch("/handlers/pins", `{"timeout":"100ms"}`).assertStatus(http.StatusOK)
	result := g.post("/handlers/pins/test", "").assertStatus(http.StatusOK, "ok", "false", "status", "")
	if !strings.Contains(result.getField("error"), "timeout") {
		t.Errorf("the result is %s, expected a timeout", result.body)
	}
}

func TestEndpointCredentialsAppearInNoResponseLogOrFile(t *testing.T) {
	t.Parallel()
	const password, token = "the-password", "the-query-token"
	auditPath := filepath.Join(t.TempDir(), "audit.log")
	r := startReceiver(t)
	g := startGateway(t, fmt.Sprintf("log: {level: debug}\naudit: {file: %q}", auditPath))
	created := r.addWebhook(g, "billing", "")
	url := created.getField("url") + "?code=" + token
	maskedURL := strings.Replace(url, "//", "//xxxxx@", 1)
	g.patch("/webhooks/billing", fmt.Sprintf(`{"url":%q}`, strings.Replace(url, "//", "//user:"+password+"@", 1))).
		assertStatus(http.StatusOK, "url", maskedURL)
	g.patch("/webhooks/billing", fmt.Sprintf(`{"url":%q}`, maskedURL)).assertStatus(http.StatusOK)
	g.patch("/webhooks/billing", fmt.Sprintf(`{"url":%q}`, maskedURL+"2")).
		assertStatus(http.StatusBadRequest).assertDetailContains("url", "mask")

	g.post("/webhooks/billing/test", "").assertStatus(http.StatusOK, "ok", "true")
	user, actualPassword, _ := (&http.Request{Header: r.nextRequest().header}).BasicAuth()
	if user != "user" || actualPassword != password {
		t.Errorf("the receiver got the credentials %q and %q", user, actualPassword)
	}
	r.setResponder(func(*receivedRequest) (int, string) { panic(http.ErrAbortHandler) })
	failure := g.post("/webhooks/billing/test", "").assertStatus(http.StatusOK, "ok", "false").body
	list := g.get("/webhooks").body
	g.delete("/webhooks/billing").assertStatus(http.StatusNoContent)
	database := must(os.ReadFile(filepath.Join(g.data, "gateway.db-wal")))
	g.stop()

	audit := string(must(os.ReadFile(auditPath)))
	for _, action := range []string{"created", "changed", "tested", "deleted"} {
		if !strings.Contains(audit, `"webhook `+action+`"`) {
			t.Errorf("the audit log has no line for webhook %s:\n%s", action, audit)
		}
	}
	logs := failure + audit + g.getOutput()
	if strings.Contains(logs, token) {
		t.Errorf("an error or a log has the URL's query:\n%s", logs)
	}
	if !strings.Contains(string(database), maskedURL) {
		t.Error("the database's log does not have the webhook")
	}
	for _, secret := range []string{password, strings.TrimPrefix(created.getField("secret"), "whsec_")} {
		if strings.Contains(logs+list+string(database), secret) {
			t.Errorf("a response, a log or the database has %q", secret)
		}
	}
}
