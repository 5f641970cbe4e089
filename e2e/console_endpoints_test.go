package e2e

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestConsoleManagesWebhooksAndHandlers(t *testing.T) {
	r := startReceiver(t)
	g := startGateway(t, "", "--http", findFreeAddress())
	tab := g.signInToConsole("400", "503", "net::ERR_").activateControl("Webhooks").
		waitForText(".empty", "no webhooks yet")
	r.registerEndpoint("billing", func(url string) string {
		tab.activateControl("New webhook").fillField("[name=name]", "billing").fillField("[name=url]", "example").
			activateControl("Create webhook").waitForText(".field-error", "URL must be an http")
		tab.fillField("[name=url]", url).toggleCheckbox("[value=presence]").saveScreenshots("webhook-form")
		return tab.activateControl("Create webhook").acknowledgeSecret()
	})
	tab.activateControl("Test billing").activateControl("Send test").waitForText("dialog", "HTTP 204")
	r.respondWith(http.StatusBadGateway, "")
	tab.activateControl("Send test").waitForText("dialog", "The test failed", "HTTP 502").pressKeys(kb.Escape)

	g.addDevice("pump", 1)
	tab.waitForText("td", "Retrying", "HTTP 502").activateControl("Delete billing").
		waitForText("dialog", "a backlog of 1 event").activateControl("Cancel")
	tab.activateControl("Rotate billing").activateControl("Rotate secret").acknowledgeSecret()
	tab.activateControl("Edit billing").fillField("[name=devices]", "pump*").activateControl("Save changes").
		waitForText("td", "Of pump*", "An old secret also signs").saveScreenshots("webhooks")

	g.kill()
	tab.waitForText(".empty", "could not be read").waitForCount("tbody tr", 0)
	r.respondWith(http.StatusOK, `{"valid":"<b>yes</b>"}`)
	g = g.restart()
	tab.waitForText("td", "Up to date").activateControl("Delete billing").activateControl("Delete webhook").
		waitForText(".empty", "no webhooks yet")

	r.registerEndpoint("pins", func(url string) string {
		tab.activateControl("Handlers").activateControl("New handler").fillField("[name=name]", "pins").
			fillField("[name=url]", url).fillField("[name=methods]", "check*, open").fillField("[name=timeout]", "2h").
			activateControl("Create handler").waitForText(".field-error", "Timeout is over the limit")
		return tab.fillField("[name=timeout]", "1m").activateControl("Create handler").acknowledgeSecret()
	})
	g.get("/handlers/pins").assertStatus(http.StatusOK, "methods", `["check*","open"]`)
	tab.activateControl("Test pins").fillField("[name=params]", "12345678901234567890.10").activateControl("Send test").
		waitForText("dialog pre", "<b>yes</b>").saveScreenshots("handler-test")
	requests := r.listRequests()
	if actual := requests[len(requests)-1].getField("[params]"); actual != "[12345678901234567890.10]" {
		t.Errorf("the handler received the params %s", actual)
	}
}
