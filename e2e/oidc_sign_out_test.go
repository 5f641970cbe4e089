package e2e

import (
	"net/http"
	"testing"
)

// withSession signs a user in, and returns the gateway with that session's token.
func (g *gateway) withSession(login string) *gateway {
	g.t.Helper()
	return g.withAPIKey(g.completeSignIn(g.authorizeUser(login)).assertStatus(http.StatusOK).getField("token"))
}

func TestSignOutRevokesTheUsersSessionsOnEveryNode(t *testing.T) {
	t.Parallel()
	p := newIdentityProvider(t)
	c := startCluster(t, 2, p.start().formatConfig())
	first, second := c.nodes[0].createGroupKeys().waitForProvider(), c.nodes[1].waitForProvider()
	laptop := first.withSession("user-1")
	phone := second.withSession("user-1")
	colleague := second.withSession("user-2")
	stream := phone.openEventStream("")

	laptop.delete("/oidc/token").assertStatus(http.StatusNoContent)
	laptop.get("/limits").assertStatus(http.StatusUnauthorized).assertDetailContains("signed out")
	stream.assertEvent("end", "reason", "the user of this session token has signed out")
	phone.post("/twoway/pump-1", `{"method":"start"}`).assertStatus(http.StatusUnauthorized)
	colleague.get("/limits").assertStatus(http.StatusOK)
	second.withUser(p, "user-1").get("/limits").assertStatus(http.StatusOK)
	first.waitForOutput(`signed out.*user-1`)

	renewed := first.withSession("user-1")
	laptop.delete("/oidc/token").assertStatus(http.StatusUnauthorized)
	first.delete("/oidc/token").assertStatus(http.StatusUnauthorized)
	second.withAPIKey(renewed.key).get("/limits").assertStatus(http.StatusOK)

	second.stop()
	second = second.restart()
	second.withAPIKey(phone.key).get("/limits").assertStatus(http.StatusUnauthorized)
	second.withAPIKey(renewed.key).get("/limits").assertStatus(http.StatusOK)
}
