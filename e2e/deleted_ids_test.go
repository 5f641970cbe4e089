package e2e

import (
	"net/http"
	"testing"
)

func TestSubDeviceWithADeletedIDDoesNotRestoreItsCertificate(t *testing.T) {
	t.Parallel()
	f := newAutoRegisterFixture(t)
	g := startGateway(t, f.config+"enrollment: {maxDeletedIds: 1}")
	g.post("/devices", `[{"id":"hub","gateway":true},{"id":"never-deleted","via":"hub"}]`).assertStatus(http.StatusOK)
	hub := connectMQTT(t, f.startTunnel(g, "hub"))
	hub.mustSubscribe(subDeviceCommands, 1)
	deletedIDs := []string{"beyond-the-cap", "within-the-cap"}
	for _, id := range deletedIDs {
		connectMQTT(t, f.startTunnel(g, id))
		g.delete("/devices/" + id).assertStatus(http.StatusNoContent)
	}
	for _, id := range deletedIDs {
		assertNotAuthorized(t, f.startTunnel(g, id))
		hub.publish(buildSubDeviceMessage("connect", id))
		assertNotAuthorized(t, f.startTunnel(g, id))
		g.assertSubDeviceRoundTrip(id, hub)
	}
	connectMQTT(t, f.startTunnel(g, "never-deleted"))
	connectMQTT(t, f.startTunnel(g, "new"))
}
