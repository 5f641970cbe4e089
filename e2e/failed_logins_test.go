package e2e

import (
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestFailedLoginNamesTheDeviceAndNoSecret(t *testing.T) {
	t.Parallel()
	const (
		wrong      = "the credentials are not those of the device"
		mismatched = "the token is valid, but the user name or client id is not the one that the device must use"
		replaced   = "the token has been replaced"
	)
	runOnNodeAndCluster(t, "", func(t *testing.T, f *brokerFixture) {
		f.registerDevices("by-id", "by-client-id", "by-password", "replaced", "replaced-in-client-id", "poller")
		f.registerDevice("by-username", `"username":"alice"`)
		f.registerDevice("by-own-client-id", `"username":"shared","clientId":"serial-1"`)
		f.registerDevice("same-username", `"username":"shared"`)
		for _, id := range []string{"replaced", "replaced-in-client-id", "poller"} {
			f.post("/devices/"+id+"/token", "{}").assertStatus(http.StatusOK)
		}
		withWrongPassword := withPassword("secret-password")
		logins := []struct {
			id, reason string
			options    []connectOption
		}{
			{"by-id", wrong, []connectOption{withUsername("by-id"), withWrongPassword}},
			{"by-client-id", wrong, []connectOption{withUsername("secret-name"), withClientID("by-client-id")}},
			{"by-username", wrong, []connectOption{withUsername("alice"), withWrongPassword}},
			{"by-own-client-id", wrong, []connectOption{withUsername("shared"), withClientID("serial-1"), withWrongPassword}},
			{"by-password", mismatched, []connectOption{withUsername("secret-name"), withPassword(getToken("by-password"))}},
			{"replaced", replaced, []connectOption{withUsername(getToken("replaced"))}},
			{"replaced-in-client-id", replaced, []connectOption{withClientID(getToken("replaced-in-client-id"))}},
		}
		// Once the node with the broker has disconnected this device, it has applied the earlier changes too.
		marker := f.addDevice("marker", 1)
		f.delete("/devices/marker").assertStatus(http.StatusNoContent)
		marker.waitUntilClosed()
		for _, login := range logins {
			f.assertLoginRejected(packets.Err3NotAuthorized.Code, login.options...)
		}
		f.assertLoginRejected(packets.Err3NotAuthorized.Code, withUsername("shared"), withClientID("secret-client"))
		f.withAPIKey("").get("/api/v1/" + getToken("poller") + "/rpc").assertStatus(http.StatusUnauthorized)

		secrets := []string{"secret-password", "secret-name", "secret-client", getToken("")}
		for _, login := range logins {
			history := f.waitForHistory(login.id, "login_failed")
			assertOmits(t, history.assertStatus(http.StatusOK, "entries.0.reason", login.reason).body, secrets...)
		}
		f.waitForHistory("poller", "login_failed").assertStatus(http.StatusOK, "entries.0.reason", replaced)
		f.waitForHistory("same-username")
		f.waitForOutput(`refused a device's HTTP request.* device=poller`)
		assertOmits(t, f.getOutput(), secrets...)
	})
}

func TestFailedLoginNamesTheDeviceOfAnExpiredCertificate(t *testing.T) {
	t.Parallel()
	g := startSecureGateway(t, "", "")
	g.registerDevices("lamp")
	expired := g.deviceCA.issueWithLifetime("lamp", -time.Hour)
	assertNoConnack(t, g.startTLSTunnel(g.ca.newClientConfig(expired)))
	reason := g.waitForHistory("lamp", "login_failed").getField("entries.0.reason")
	if !regexp.MustCompile("TLS handshake failed.*expired").MatchString(reason) {
		t.Errorf("the reason is %q, expected an expired certificate", reason)
	}
	g.waitForOutput(`refused an MQTT connection.*expired.* device=lamp`)
}

func TestFloodOfFailedLoginsHidesNoOtherDevice(t *testing.T) {
	t.Parallel()
	const floodCount = 60
	g := startGateway(t, "")
	g.registerDevices("flooded", "lamp")
	for _, id := range append(slices.Repeat([]string{"flooded", "unknown"}, floodCount), "lamp") {
		g.assertLoginRejected(packets.Err3NotAuthorized.Code, withUsername(id), withPassword("secret-password"))
	}
	g.waitForOutput(`refused an MQTT connection.* device=lamp`)
	g.waitForHistory("lamp", "login_failed")
	waitUntil(t, "each failed login has an entry or is counted", func() bool {
		entryCount, omittedCount := g.sumHistory("flooded", "login_failed", "failedLogins")
		return omittedCount > 0 && entryCount+omittedCount == floodCount
	})
	assertOmits(t, g.getOutput(), "secret-password", "unknown")
}
