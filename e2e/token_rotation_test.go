package e2e

import (
	"net/http"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func (g *gateway) waitUntilTokenIsRejected(token string) {
	g.t.Helper()
	waitUntil(g.t, "the token is rejected", func() bool {
		return g.get("/api/v1/"+token+"/attributes").status == http.StatusUnauthorized
	})
}

func TestTokenRotationClosesOldConnectionsOnlyWhenTheGraceEnds(t *testing.T) {
	t.Parallel()
	runOnOneAndTwoNodes(t, "", func(g *gateway) {
		oldToken := getToken("door")
		before := g.addDevice("door", 1, withMQTT5)
		second := g.post("/devices/door/token", `{"grace":"24h"}`).assertStatus(http.StatusOK).getField("token")
		for range 2 { // a repeat changes nothing
			g.post("/devices/door/token", `{"token":"third","grace":"24h"}`).assertStatus(http.StatusOK)
		}
		g.post("/devices", `{"id":"door","token":"third","name":"Door"}`).assertStatus(http.StatusOK)
		g.post("/devices", g.get("/devices?format=csv").body, "Content-Type", "text/csv").assertStatus(http.StatusOK)
		g.assertRoundTrip("door", before)
		during := connectMQTT(t, g.mqtt, withMQTT5, withUsername("door"), withPassword(oldToken))
		current := connectMQTT(t, g.mqtt, withUsername("third"))
		for _, token := range []string{oldToken, second, "third"} {
			g.get("/api/v1/" + token + "/attributes").assertStatus(http.StatusOK)
			g.post("/devices", `{"id":"twin","token":"`+token+`"}`).
				assertStatus(http.StatusBadRequest).assertDetailContains("door")
		}

		g.post("/devices/door/token", `{"token":"third","grace":"300ms"}`).assertStatus(http.StatusOK)
		before.assertDisconnect(packets.ErrAdministrativeAction.Code)
		during.assertDisconnect(packets.ErrAdministrativeAction.Code)
		g.waitUntilTokenIsRejected(second)
		g.assertLoginRejected(packets.ErrBadUsernameOrPassword.Code, withMQTT5, withUsername(oldToken))
		current.ping()
		g.post("/devices", `{"id":"twin","token":"`+oldToken+`"}`).assertStatus(http.StatusOK)

		g.post("/devices/door/token", `{"token":"fourth","grace":"24h"}`).assertStatus(http.StatusOK)
		g.post("/devices/door/token", "").assertStatus(http.StatusOK)
		current.waitUntilClosed()
		g.get("/api/v1/third/attributes").assertStatus(http.StatusUnauthorized)
		g.get("/api/v1/fourth/attributes").assertStatus(http.StatusUnauthorized)
	})
}

func TestLongPollOnAnOldTokenEndsWithItsGrace(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.registerDevices("meter")
	polls := make(chan *apiResponse, 1)
	startPoll := func(token string) { go func() { polls <- g.get("/api/v1/" + token + "/rpc?timeout=300000") }() }
	startPoll(getToken("meter"))
	g.waitForField("/devices/meter", "protocol", "HTTP long poll")
	g.post("/devices/meter/token", `{"token":"new","grace":"1h"}`).assertStatus(http.StatusOK)
	g.post("/oneway/meter", `{"method":"reset","waitForDevice":true,"timeout":"5m"}`).assertStatus(http.StatusAccepted)
	receiveWithTimeout(t, "the poll's response", polls).assertStatus(http.StatusOK, "method", "reset")

	g.registerDevices("other")
	startPoll(getToken("other"))
	g.waitForField("/devices/other", "protocol", "HTTP long poll")
	g.post("/devices/other/token", `{"grace":"200ms"}`).assertStatus(http.StatusOK)
	receiveWithTimeout(t, "the poll's response", polls).assertStatus(http.StatusForbidden)

	g.delete("/devices/meter").assertStatus(http.StatusNoContent)
	g.post("/devices", `{"id":"meter","via":"other"}`).assertStatus(http.StatusOK)
	g.get("/api/v1/" + getToken("meter") + "/attributes").assertStatus(http.StatusUnauthorized)
	g.post("/devices/meter/token", `{"grace":"1h"}`).assertStatus(http.StatusBadRequest).assertDetailContains("via")
}
