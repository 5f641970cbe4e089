package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/tidwall/gjson"
)

// storedResourcesConfig extends longRetentionConfig to the resources of writeResources.
const storedResourcesConfig = `
persistent: {maxTimeout: 876000h, maxDelay: 876000h}
records: {keepPersistent: 876000h, keepKeyed: 876000h}
events: {keep: 876000h}
history: {keep: 876000h}
jobs: {keep: 876000h, maxDeadline: 876000h}
mqtt: {sessionExpiry: 876000h}
webhooks: {retryFor: 876000h}
`

const (
	storedBinaryParams = "\xff\x00\xfb"
	storedNotBefore    = "2099-01-01T00:00:00Z"
	storedNextRunAt    = "2069-12-07T00:00:00Z" // the first multiple of the interval of the schedule "rare"
	storedJobFields    = `"params":1.50,"timeout":"5m","deadline":"36000d","stages":[{"count":1,"pause":"manual"}]`
	storedPausedJob    = `{"devices":["hall-0","hall-2"],"method":"set",` + storedJobFields + `}`
)

// A resourceManifest holds what a test needs to know about the resources of writeResources, which format 1 lacks.
type resourceManifest struct {
	WebhookSecret    string    `json:"webhookSecret"`
	HandlerSecret    string    `json:"handlerSecret"`
	PreviousKey      string    `json:"previousKey"`
	CurrentKey       string    `json:"currentKey"`
	CurrentToken     string    `json:"currentToken"`
	GraceEndsAt      time.Time `json:"graceEndsAt"` // of PreviousKey, and about that of the previous token
	ConnectionString string    `json:"connectionString"`
	EndedJobPath     string    `json:"endedJobPath"`
	PausedJobPath    string    `json:"pausedJobPath"`
	DeferredID       string    `json:"deferredId"`
}

// writeResources stores one resource of each kind that writeFormatFixture does not.
func (g *gateway) writeResources() *resourceManifest {
	g.t.Helper()
	m := &resourceManifest{}
	g.writeEndpoints(m)
	g.writeJobs(m)
	g.writeSchedules()
	g.writeCredentials(m)
	g.writeCommands(m)
	g.writeSessionsAndRetainedMessage()
	g.writeSubDevice()
	g.writeSignOut()
	return m
}

// assertResources checks what writeResources has stored. r is the result of moveEndpoints.
func (g *gateway) assertResources(m *resourceManifest, r *receiver, isBackup bool) {
	g.t.Helper()
	g.assertStoredHistory()
	g.assertStoredJobs(m, isBackup)
	g.assertStoredSchedules(isBackup)
	g.assertStoredCredentials(m)
	g.assertStoredCommands(m, isBackup)
	g.assertStoredSessionsAndRetainedMessage()
	g.assertStoredSubDevice()
	g.assertStoredSignOut()
	g.assertStoredEndpoints(r)
}

// writeEndpoints adds a handler, and a webhook that has failed to deliver two events.
func (g *gateway) writeEndpoints(m *resourceManifest) {
	g.registerDevices("beacon")
	r := startReceiver(g.t)
	r.respondWith(http.StatusInternalServerError, "")
	m.WebhookSecret = r.addWebhook(g, "billing", `"events":["presence"],"devices":["beacon"]`).getField("secret")
	m.HandlerSecret = r.addHandler(g, "pins", `"methods":["check*"],"timeout":"1m"`).getField("secret")
	g.connectDevice("beacon", 1).close()
	g.waitForField("/webhooks/billing", "[backlog,lastError]", `[2,"the endpoint responded with HTTP 500"]`)
}

// moveEndpoints points the endpoints at a new receiver, which verifies their requests with the stored secrets.
func (g *gateway) moveEndpoints(m *resourceManifest) *receiver {
	r := startReceiver(g.t)
	r.respondWith(http.StatusOK, `"valid"`)
	g.get("/webhooks/billing").assertStatus(http.StatusOK, "backlog", "2")
	for path, secret := range map[string]string{"webhooks/billing": m.WebhookSecret, "handlers/pins": m.HandlerSecret} {
		r.registerEndpoint(path, func(url string) string {
			g.patch("/"+path, fmt.Sprintf(`{"url":%q}`, url)).assertStatus(http.StatusOK)
			return secret
		})
	}
	return r
}

func (g *gateway) assertStoredEndpoints(r *receiver) {
	g.waitForField("/webhooks/billing", "backlog", "0")
	receivedChanges := map[string]bool{}
	for _, request := range r.listRequests() {
		receivedChanges[request.getField("data.[device,online]")] = true
	}
	if !receivedChanges[`["beacon",true]`] || !receivedChanges[`["beacon",false]`] {
		g.t.Errorf("the webhook received %v, expected the connection and disconnection of beacon", receivedChanges)
	}
	device := g.connectInvoker("hall-0")
	device.assertInvocation("1", "checkPin", "1", `"valid"`)
	device.close()
}

// writeJobs stores a job that has failed on hall-1 and skipped hall-2, and one that waits after its first stage.
func (g *gateway) writeJobs(m *resourceManifest) {
	fleet := g.registerJobFleet("hall", 3)
	fleet.setReply("hall-1", `{"error":"jammed"}`)
	fleet.connectDevices(g, fleet.ids...)
	m.EndedJobPath = g.startSiteJob("hall", storedJobFields+`,"maxFailures":1`)
	g.waitForField(m.EndedJobPath, "resumeStage", "2")
	g.post(m.EndedJobPath+"/resume", "").assertStatus(http.StatusOK)
	g.get(m.EndedJobPath+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["failed",0,0,1,1,1]`)

	m.PausedJobPath = "/jobs/" + g.post("/jobs", storedPausedJob, idempotencyKeyHeader, "rollout").getField("id")
	g.waitForField(m.PausedJobPath, "resumeStage", "2")
}

func (g *gateway) assertStoredJobs(m *resourceManifest, isBackup bool) {
	g.get(m.EndedJobPath).assertStatus(http.StatusOK, "[state,params,maxFailures]", `["failed",1.50,1]`,
		jobStageCounts, "[[1,0,0,1,0,0],[2,0,0,0,1,1]]",
		jobCauses, `[["failed","device_error",false,1],["skipped","cancelled",false,1]]`)
	g.get(m.EndedJobPath+"/results").
		assertStatus(http.StatusOK, "results.#.state", `["succeeded","failed","skipped"]`)
	g.post("/jobs", storedPausedJob, idempotencyKeyHeader, "rollout").
		assertStatus(http.StatusCreated, "id", strings.TrimPrefix(m.PausedJobPath, "/jobs/"))
	if isBackup {
		g.get(m.PausedJobPath).assertStatus(http.StatusOK, jobCauses, `[["failed","unavailable",true,1]]`)
		return
	}
	device := g.connectDevice("hall-2", 1)
	g.post(m.PausedJobPath+"/resume?stage=2", "").assertStatus(http.StatusOK)
	device.reply(device.ack(device.nextCommand("set")), "true")
	g.get(m.PausedJobPath+"?wait=1m").assertStatus(http.StatusOK, jobSummary, `["succeeded",0,0,2,0,0]`)
}

// writeSchedules stores an active schedule that has no runs, and a paused one that has some.
func (g *gateway) writeSchedules() {
	g.registerDevices("pump")
	g.postSchedule("rare", "@every 876000h").assertStatus(http.StatusCreated, "nextRunAt", storedNextRunAt)
	g.postSchedule("flush", everySecond).assertStatus(http.StatusCreated)
	g.waitForRuns("skipped", 1)
	g.patch("/schedules/flush", `{"paused":true}`).assertStatus(http.StatusOK)
	g.post("/jobs/"+g.waitForRuns("started", 1)[0].Get("jobId").Str+"/cancel", "").assertStatus(http.StatusOK)
}

func (g *gateway) assertStoredSchedules(isBackup bool) {
	jobID := g.get("/schedules/flush").assertStatus(http.StatusOK, "[cron,paused,job.params,runs.0.state]",
		`["`+everySecond+`",true,{"litres":1.50},"skipped"]`).getField(`runs.#(state=="started").jobId`)
	g.get("/jobs?schedule=flush").assertStatus(http.StatusOK, "jobs.#.[id,state]", `[["`+jobID+`","cancelled"]]`)
	g.get("/schedules/rare").assertStatus(http.StatusOK, "paused", fmt.Sprint(isBackup))
	g.patch("/schedules/rare", `{"paused":false}`).assertStatus(http.StatusOK, "nextRunAt", storedNextRunAt)
}

// writeCredentials stores a rotated key and token, SAS keys of a device and of a policy, and a disabled device.
func (g *gateway) writeCredentials(m *resourceManifest) {
	const key = `{"name":"rotated","role":"caller","labels":{"site":"hall"},"expiresAt":"` + storedNotBefore + `"}`
	m.PreviousKey = g.withNewKey(key).key
	m.CurrentKey = g.post("/keys/rotated/rotate", `{"grace":"366d"}`).assertStatus(http.StatusOK).getField("key")
	m.GraceEndsAt = gjson.Get(g.get("/keys").body, `keys.#(name=="rotated").graceEndsAt`).Time()
	g.registerDevices("lock", "retired")
	m.CurrentToken = g.post("/devices/lock/token", `{"grace":"366d"}`).assertStatus(http.StatusOK).getField("token")
	g.patch("/devices/retired", `{"disabled":true}`).assertStatus(http.StatusOK)
	g.registerAzureDevices("sensor")
	m.ConnectionString = g.createPolicy("service", `,"devices":["lock"]`)
}

func (g *gateway) assertStoredCredentials(m *resourceManifest) {
	g.get("/keys").assertStatus(http.StatusOK, `keys.#(name=="rotated").expiresAt`, storedNotBefore)
	g.withAPIKey(m.CurrentKey).get("/devices").
		assertStatus(http.StatusOK, "devices.#.id", `["hall-0","hall-1","hall-2"]`)
	// No grace period can be as long as the retention of the other resources.
	switch remainingGrace := time.Until(m.GraceEndsAt); {
	case remainingGrace > time.Hour:
		g.withAPIKey(m.PreviousKey).get("/devices").assertStatus(http.StatusOK)
		connectMQTT(g.t, g.mqtt, withUsername(getToken("lock"))).close()
	case remainingGrace < -time.Hour:
		g.withAPIKey(m.PreviousKey).get("/devices").assertStatus(http.StatusUnauthorized)
	}
	g.get("/devices/retired").assertStatus(http.StatusOK, "disabled", "true")
	connectMQTT(g.t, g.mqtt, buildAzureLogin("sensor", nodeSDKClientType)...).close()
	lock := g.connectDevice("lock", 1, withUsername(m.CurrentToken))
	lock.serveCommands(echoPayload)
	g.invokeWithToken("lock", signPolicyToken(m.ConnectionString)).assertStatus(http.StatusOK)
}

// writeCommands stores a binary command and a deferred one, and deletes a device.
func (g *gateway) writeCommands(m *resourceManifest) {
	(&brokerFixture{gateway: g}).registerDevice("meter", `"profile":"raw"`)
	g.postPersistent("meter", "write", `,"timeout":"36000d","paramsBase64":"`+encodeBase64(storedBinaryParams)+`"`)
	m.DeferredID = g.postPersistent("pump", "open", `,"notBefore":"`+storedNotBefore+`","replaceKey":"valve"`)
	g.registerDevices("removed")
	g.delete("/devices/removed").assertStatus(http.StatusNoContent)
}

func (g *gateway) assertStoredCommands(m *resourceManifest, isBackup bool) {
	g.get("/devices/removed").assertStatus(http.StatusNotFound)
	deferred := g.get("/calls/"+m.DeferredID).assertStatus(http.StatusOK, "notBefore", storedNotBefore)
	if isBackup {
		deferred.assertStatus(http.StatusOK, "state", "failed")
		g.get("/calls?device=meter").assertStatus(http.StatusOK, "calls.#.[state,delivery]", `[["failed","sent"]]`)
		return
	}
	replacementID := g.postPersistent("pump", "close", `,"replaceKey":"valve"`)
	g.get("/calls/"+m.DeferredID).assertStatus(http.StatusOK, "state", "cancelled", "replacedBy", replacementID)
	meter := (&brokerFixture{gateway: g}).connectAndSubscribe("meter", "devices/meter/raw/request/+/+")
	meter.replyRaw(meter.nextRawCommand("write", storedBinaryParams), "")
	g.waitForField("/calls?device=meter", "calls.#.state", `["succeeded"]`)
}

// assertStoredHistory checks the traces of writeJobs in a device's history and in the event log.
func (g *gateway) assertStoredHistory() {
	g.get("/devices/hall-1/history").assertStatus(http.StatusOK, `entries.#(type=="call")#.code`, `["device_error"]`,
		`entries.#(type=="connected")#|#`, "1")
	if g.get("/devices/hall-1").getField("lastSeenAt") == "" {
		g.t.Error("hall-1 has no lastSeenAt")
	}
	g.watchAfter("0").assertEvents("unlock succeeded", "set succeeded", "set failed", "set succeeded")
}

// writeSessionsAndRetainedMessage stores the sessions of a device, and of an application with a queued message.
func (g *gateway) writeSessionsAndRetainedMessage() {
	worker := g.connectApplication("", withClientID("worker"), withPersistentSession)
	worker.mustSubscribe("orders/#", 1)
	worker.close()
	publisher := g.connectApplication("")
	publisher.publish(newMessage("orders/1", "queued"))
	publisher.publish(newRetainedMessage("config/mode", "retained"))
	g.registerDevices("sleeper")
	g.connectDevice("sleeper", 1, withClientID("sleeper"), withPersistentSession).close()
}

func (g *gateway) assertStoredSessionsAndRetainedMessage() {
	worker := g.connectApplication("", withClientID("worker"), withPersistentSession)
	worker.assertMessage("orders/1", "queued")
	worker.mustSubscribe("config/#", 0)
	worker.assertMessage("config/mode", "retained")
	sleeper := connectMQTT(g.t, g.mqtt, withUsername(getToken("sleeper")), withClientID("sleeper"), withPersistentSession)
	g.waitForField("/devices/sleeper", "online", "true")
	g.assertRoundTrip("sleeper", sleeper)
}

// writeSubDevice stores a sub-device that its ThingsBoard gateway has connected.
func (g *gateway) writeSubDevice() {
	f := &brokerFixture{gateway: g}
	f.registerDevice("hub", `"gateway":true`)
	hub := f.connectAndSubscribe("hub", subDeviceCommands)
	hub.publish(buildSubDeviceMessage("connect", "probe"))
	g.waitForField("/devices/probe", "online", "true")
	hub.close()
}

func (g *gateway) assertStoredSubDevice() {
	hub := (&brokerFixture{gateway: g}).connectAndSubscribe("hub", subDeviceCommands)
	g.waitForField("/devices/probe", "[via,online]", `["hub",true]`)
	g.assertSubDeviceRoundTrip("probe", hub)
}

func (g *gateway) writeSignOut() {
	g.createGroupKeys().waitForProvider().withSession("user-1").delete("/oidc/token").assertStatus(http.StatusNoContent)
}

// assertStoredSignOut reads the generation of a new session token. The revoked token would be invalid in any case,
// because each test has another issuer.
func (g *gateway) assertStoredSignOut() {
	token := strings.TrimPrefix(g.waitForProvider().withSession("user-1").key, "tws_")
	claims := jwt.MapClaims{}
	_, _, err := jwt.NewParser().ParseUnverified(token, claims)
	if err != nil || claims["generation"] != 1.0 {
		g.t.Errorf("the session token has the claims %v (%v), expected generation 1", claims, err)
	}
}
