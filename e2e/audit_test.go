package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func startAuditedGateway(t *testing.T) (g *gateway, logPath string) {
	logPath = filepath.Join(t.TempDir(), "audit.log")
	return startGateway(t, "audit: {file: "+logPath+"}"), logPath
}

func TestAuditLogRecordsCallsAndChangesWithTheirKey(t *testing.T) {
	t.Parallel()
	g, logPath := startAuditedGateway(t)
	g.sendEveryKindOfCall()
	ops := g.withNewKey(`{"name":"ops","role":"admin"}`)
	app := ops.withNewKey(`{"name":"app","role":"caller","devices":["lamp"]}`)
	id := app.post("/twoway/lamp", `{"method":"unlock"}`).assertStatus(http.StatusOK).header.Get("X-Transaction-Id")
	app.post("/twoway/fan", `{"method":"unlock"}`).assertStatus(http.StatusForbidden)
	queuedID := ops.post("/twoway/fan", `{"method":"start","persistent":true}`).getField("transactionId")
	ops.delete("/calls/" + queuedID).assertStatus(http.StatusOK)
	ops.post("/devices", `[{"id":"a","token":"private-token"},{"id":"b","clientId":"private-id","name":"B"}]`).
		assertStatus(http.StatusOK)
	ops.post("/devices?dryRun=true", `{"id":"never"}`).assertStatus(http.StatusOK)
	generatedToken := ops.post("/devices/a/token", "").assertStatus(http.StatusOK).getField("token")
	ops.delete("/devices/b").assertStatus(http.StatusNoContent)
	ops.patch("/limits", `{"device":2,"global":null}`).assertStatus(http.StatusOK)
	ops.delete("/keys/app").assertStatus(http.StatusNoContent)
	g.stop()

	text := string(must(os.ReadFile(logPath)))
	for _, expected := range []struct{ fields, values string }{
		{"msg,key,transactionId,device,method,outcome,delivery",
			`"call","app","` + id + `","lamp","unlock","ok","acknowledged"`},
		{"msg,key,device,outcome,delivery", `"call","app","fan","forbidden","not_sent"`},
		{"msg,device,outcome", `"call","broken","device_error"`},
		{"msg,device,outcome", `"late reply","lamp","ok"`},
		{"msg,key,device,outcome,delivery", `"persistent command ended","admin","fan","timeout","not_sent"`},
		{"msg,key,transactionId", `"call cancelled","ops","` + queuedID + `"`},
		{"msg,key,name,role,devices", `"key created","ops","app","caller",["lamp"]`},
		{"msg,key,created", `"devices imported","ops",2`},
		{"msg,key,device,fields", `"device saved","ops","b",["name","clientId"]`},
		{"msg,key,device,fields", `"device saved","ops","a",["token"]`},
		{"msg,key,device", `"device deleted","ops","b"`},
		{"msg,key,limits", `"limits changed","ops",{"device":"2","global":"cleared"}`},
		{"msg,key,name", `"key deleted","ops","app"`},
	} {
		isMatch := func(line string) bool { return gjson.Get(line, "["+expected.fields+"]").Raw == "["+expected.values+"]" }
		if !slices.ContainsFunc(strings.Split(text, "\n"), isMatch) {
			t.Errorf("no audit log line has %s = %s:\n%s", expected.fields, expected.values, text)
		}
	}
	for _, excluded := range []string{
		"private-", adminKey, ops.key, app.key, generatedToken, getToken("lamp"), "never", "unauthorized", "\u009b",
	} {
		if strings.Contains(text+g.getOutput(), excluded) {
			t.Errorf("the audit log or process log contains %q", excluded)
		}
	}
	if !strings.Contains(g.getOutput(), `msg="key deleted" key=ops from=127.0.0.1:`) ||
		strings.Contains(g.getOutput(), "msg=call ") {
		t.Errorf("expected the process log to contain changes and no calls:\n%s", g.getOutput())
	}
}

func TestAuditLogRotatesByRenameAndCountsLostLines(t *testing.T) {
	t.Parallel()
	g, logPath := startAuditedGateway(t)
	assertLogged := func(device string) {
		g.registerDevices(device)
		waitUntil(t, "the audit log contains device "+device, func() bool {
			text, _ := os.ReadFile(logPath)
			return strings.Contains(string(text), `"device":"`+device+`"`)
		})
	}
	assertLogged("first")
	if err := os.Rename(logPath, logPath+".1"); err != nil {
		t.Fatal(err)
	}
	assertLogged("second")

	if err := os.RemoveAll(filepath.Dir(logPath)); err != nil {
		t.Fatal(err)
	}
	g.registerDevices("unrecorded")
	g.waitForMetrics("twoway_audit_lost_total", "1")
	g.waitForOutput("the audit log is losing lines")
	assertStartFails(t, []string{"GATEWAY_AUDIT_FILE=" + logPath}, buildServeArgs(t.TempDir()), "audit.file", logPath)
}
