package e2e

import "net/http"

// longRetentionConfig retains records for a century, so that nothing in testdata expires.
const longRetentionConfig = `
persistent: {maxTimeout: 876000h}
records: {keepPersistent: 876000h, keepKeyed: 876000h}
`

// writeFormatFixture stores devices, a label, a limit override, an API key, a completed keyed call and two queued
// persistent commands. It returns the secret of the API key.
func (g *gateway) writeFormatFixture() string {
	g.t.Helper()
	g.post("/devices", `{"id":"007","token":"token-of-007","name":"Tür","labels":{"site":"berlin"},"maxInFlight":2}`).
		assertStatus(http.StatusOK)
	g.post("/devices", `{"id":"plug","profile":"tasmota","topic":"kitchen"}`).assertStatus(http.StatusOK)
	g.patch("/limits", `{"device":3}`).assertStatus(http.StatusOK)
	app := g.withNewKey(`{"name":"app","role":"caller","devices":["0*"],"rate":500}`)
	door := g.connectDevice("007", 1)
	keyedCall := app.postAsync("/twoway/007", `{"method":"unlock"}`, idempotencyKeyHeader, "order-1")
	door.reply(door.ack(door.nextMessage()), `"unlocked"`)
	keyedCall.wait().assertReply(`"unlocked"`)
	door.close()
	g.waitForField("/devices/007", "online", "false")
	for _, method := range []string{"first", "second"} {
		g.postPersistent("007", method, `,"params":123456789012345678,"timeout":"36000d"`)
	}
	return app.key
}

// assertFixtureData checks everything that writeFormatFixture stored, except the persistent commands.
func (g *gateway) assertFixtureData(appKey string) {
	g.t.Helper()
	g.get("/devices?label=site:berlin&q=tür").
		assertStatus(http.StatusOK, "devices.#.[id,name,maxInFlight,labels.site]", `[["007","Tür",2,"berlin"]]`)
	g.get("/devices/plug").assertStatus(http.StatusOK, "profile", "tasmota", "topic", "kitchen")
	g.get("/limits").assertStatus(http.StatusOK, "device", "3", "overrides", `["device"]`)
	g.get("/keys").assertStatus(http.StatusOK, `keys.#(name=="app").[role,devices,rate]`, `["caller",["0*"],500]`)
	app := g.withAPIKey(appKey)
	app.get("/devices/plug").assertStatus(http.StatusForbidden)
	app.post("/twoway/007", `{"method":"unlock"}`, idempotencyKeyHeader, "order-1").
		assertReply(`"unlocked"`).assertReplayed(true)
}

// assertFixtureCommandsDelivered checks that the persistent commands of writeFormatFixture are sent in order.
func (g *gateway) assertFixtureCommandsDelivered() {
	g.t.Helper()
	door := g.connectDevice("007", 1)
	for _, method := range []string{"first", "second"} {
		command := door.ack(door.nextMessage())
		expected := `{"method":"` + method + `","params":123456789012345678}`
		if string(command.Payload) != expected {
			g.t.Fatalf("command payload is %s, expected %s", command.Payload, expected)
		}
		door.reply(command, "true")
	}
	g.waitForField("/calls?device=007&state=succeeded", "calls.#.method", `["second","first","unlock"]`)
}

// assertFixtureCommandsFailed checks a restored backup. The persistent commands of writeFormatFixture may have run
// after the backup was taken, so they must have failed with delivery "sent", and must not be sent.
func (g *gateway) assertFixtureCommandsFailed() {
	g.t.Helper()
	g.get("/calls?device=007&state=failed").
		assertStatus(http.StatusOK, "calls.#.[method,delivery]", `[["second","sent"],["first","sent"]]`)
	g.assertRoundTrip("007", g.connectDevice("007", 1))
}
