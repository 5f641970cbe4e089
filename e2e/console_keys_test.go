package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

// acknowledgeSecret returns the first secret of the dialog that shows it, and closes that dialog.
func (tab *browserTab) acknowledgeSecret() string {
	tab.t.Helper()
	secret := tab.waitForText("dialog", "shown only once").getText(".secret code")
	tab.toggleCheckbox("[name=isSaved]").activateControl("Done").waitForCount(".secret", 0)
	return secret
}

func TestConsoleCreatesEditsRotatesAndDeletesAKey(t *testing.T) {
	const name = "<b>app</b"
	c := startCluster(t, 2, "")
	g := c.nodes[0]
	g.registerDevices("pump", "door")
	tab := g.signInToConsole("400").activateControl("Keys").waitForText("td", "Built in").waitForCount("td button", 0)
	tab.activateControl("New key").activateControl("Create key").waitForText(".field-error", "required")
	tab.fillField("[name=name]", name).activateControl("Create key").waitForText(".field-error", "may not contain /")
	tab.fillField("[name=name]", "app").fillField("[name=labels]", "berlin").activateControl("Create key").
		waitForText(".field-error", "name:value").waitUntil("() => document.activeElement.name === 'labels'")
	tab.fillField("[name=labels]", " ").fillField("[name=devices]", `pump*, door, "a,*"`).fillField("[name=rate]", "500").
		toggleCheckbox("[name=sas]").saveScreenshots("key-form")
	tab.pressKeys(kb.Escape).waitForText("dialog", "has not been saved").activateControl("Stay")
	tab.activateControl("Create key").waitForText(".secret", "SharedAccessKeyName=app").saveScreenshots("key-secret")
	app := g.withAPIKey(tab.acknowledgeSecret())
	app.get("/console/whoami").assertStatus(http.StatusOK, "devices", `["pump*","door","a,*"]`, "rate", "500")

	// An edit keeps a concurrent change to another field.
	tab.activateControl("Edit app").fillField("[name=maxInFlight]", "70")
	g.patch("/keys/app", `{"rate":600}`).assertStatus(http.StatusOK)
	tab.activateControl("Save changes").waitForText("td", "70 open calls", "600 calls a second", `"a,*"`).
		waitUntil("() => document.activeElement.ariaLabel === 'Edit app'")

	tab.activateControl("Rotate app").activateControl("Rotate secret").waitForText(".secret", "SharedAccessKeyName=app")
	g.withAPIKey(tab.acknowledgeSecret()).get("/limits").assertStatus(http.StatusOK)
	tab.waitForText("td", "An old secret works until")
	app.addStoredWork()
	tab.activateControl("Delete app").
		waitForText("dialog", "3 queued commands for 2 devices", "1 open job", "Pauses 1 schedule").
		waitUntil("() => document.activeElement.textContent === 'Cancel'").saveScreenshots("key-deletion")
	tab.activateControl("Delete key").waitForCount("tbody tr", 1)
	c.nodes[1].withAPIKey(app.key).waitUntilUnauthorized()
}

func TestConsoleKeepsASecretUntilItIsSaved(t *testing.T) {
	g := startGateway(t, "")
	operator := g.withNewKey(`{"name":"operator","role":"admin"}`)
	tab := operator.signInToConsole("401").activateControl("Limits").activateControl("Keys").activateControl("New key").
		fillField("[name=name]", "app").activateControl("Create key").waitForCount(".secret", 1)
	tab.pressKeys(kb.Escape + kb.Escape + kb.Escape)
	tab.goBack().waitForText("dialog", "cannot be shown again").activateControl("Stay").
		waitUntil("() => location.hash === '#/keys'")
	tab.waitUntil("() => !dispatchEvent(new Event('beforeunload', { cancelable: true }))")

	g.delete("/keys/operator").assertStatus(http.StatusNoContent)
	tab.waitForText(".outage", "out of date").activateAndWaitForText("Copy API key", ".secret", "Copied")
	secret := strings.TrimSpace(tab.activateControl("Download").waitForDownload("app.key"))
	g.withAPIKey(secret).get("/console/whoami").assertStatus(http.StatusOK, "name", "app")
	tab.toggleCheckbox("[name=isSaved]").waitForText(".signin", "no longer valid")
}

func TestConsoleRecoversFromLostResponsesAboutAKey(t *testing.T) {
	g := startGateway(t, "")
	inUse := g.withNewKey(`{"name":"in-use","role":"caller"}`)
	proxy := g.startLossyProxy()
	tab := proxy.signInToConsole("400", "404").navigateTo("#/keys").activateControl("New key")
	proxy.dropResponses(http.MethodPost, "/keys")
	tab.fillField("[name=name]", "in-use").activateControl("Create key").waitForText(".field-error", "exists")
	proxy.dropRequests(http.MethodPost, "/keys")
	tab.fillField("[name=name]", "app").activateControl("Create key").waitForText("dialog", "no effect so far")
	proxy.dropResponses(http.MethodPost, "/keys")
	tab.activateControl("Create key").waitForText("dialog", "The secret of app was lost")
	tab.activateControl("Generate a new secret").waitForText("dialog", "This may have happened")
	proxy.restore()
	g.withAPIKey(tab.activateControl("Generate a new secret").acknowledgeSecret()).get("/console/whoami").
		assertStatus(http.StatusOK, "name", "app")
	inUse.get("/limits").assertStatus(http.StatusOK)

	tab.activateControl("Delete app").waitForText("dialog", "no queued commands")
	proxy.dropResponses("", "/keys")
	tab.activateControl("Delete key").waitForText("dialog", "This may have happened").
		waitForText("dialog button", "Check the outcome")
	proxy.restore()
	tab.activateControl("Check the outcome").waitForCount("dialog", 0).waitForCount("tbody tr", 2)
}

func TestConsoleWarnsAboutTheSignedInKeyAndFollowsItsChanges(t *testing.T) {
	g := startGateway(t, "")
	tab := g.withNewKey(`{"name":"operator","role":"admin"}`).signInToConsole("401", "403").navigateTo("#/keys")
	const warning = "You are signed in with this key"
	tab.activateControl("Delete operator").waitForText("dialog", warning, "signs you out").pressKeys(kb.Escape)
	tab.activateControl("Rotate operator").waitForText("dialog", warning).waitForCount("dialog option[value='']", 0)
	secret := tab.activateControl("Rotate secret").acknowledgeSecret()
	tab.waitUntil("(secret) => sessionStorage.getItem('twoway.key') === secret", secret)

	tab.activateControl("Edit operator").waitForText("dialog", warning).setOption("[name=role]", "viewer").
		activateControl("Save changes").waitForNavigation("main .notice.plain:not(dialog *)")
	tab.waitForText("main", "needs an admin key").waitForCount("a[href='#/keys']", 0)
}

func TestConsoleReopensADialogThatWasClosedDuringAFailingRequest(t *testing.T) {
	g := startGateway(t, "")
	g.withNewKey(`{"name":"app","role":"caller"}`)
	tab := g.signInToConsole().navigateTo("#/keys").activateControl("Rotate app").waitForCount("dialog", 1)
	tab.evaluateScript(`() => {
		const send = fetch;
		window.fetch = (path, options) =>
			options.method === 'POST' ? new Promise((_, reject) => { window.failRequest = reject; }) : send(path, options);
	}`)
	tab.activateControl("Rotate secret").activateControl("Cancel").activateControl("Close anyway").
		waitForCount("dialog", 0).evaluateScript("() => failRequest(new TypeError())")
	tab.activateControl("Rotate app").waitForText("dialog", "Rotate the secret of app")
}
