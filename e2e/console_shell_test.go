package e2e

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestConsoleOnAPhoneReachesEverySectionAndShowsErrors(t *testing.T) {
	const isInView = `(selector) => {
		const element = document.querySelector(selector);
		const { x, y, width, height } = element?.getBoundingClientRect() ?? new DOMRect();
		return element?.contains(document.elementFromPoint(x + width / 2, y + height / 2));
	}`
	proxy := startGateway(t, "").startLossyProxy()
	tab := proxy.signInToConsole("400").runActions(chromedp.EmulateViewport(390, 500))
	tab.activateControl("More").pressKeys(kb.Tab).waitUntil("() => document.activeElement.textContent === 'Schedules'").
		waitUntil(isInView, "a[href='#/handlers']").pressKeys(kb.Escape).waitForCount("nav [aria-expanded=false]", 1)
	tab.activateControl("More").activateControl("Keys").waitUntil("() => document.activeElement.matches('main')")

	tab.activateControl("New key").fillField("[name=name]", "a/b").activateControl("Create key").
		waitUntil(isInView, ".field-error")
	proxy.dropRequests("", "/keys")
	tab.fillField("[name=name]", "app").pressKeys(kb.Enter).waitUntil(isInView, "dialog .notice")
}

func TestConsoleReplacesAPIWordingOutsideQuotes(t *testing.T) {
	tab := openConsole(t, startGateway(t, "").url)
	for detail, expected := range map[string]string{
		"the body is over the limit of 1048576 bytes (sizes.body)":  "The body is over the limit of 1 MiB (sizes.body).",
		"method has 2048 bytes, which is over the limit of 1024":    "method has 2 KiB, which is over the limit of 1 KiB.",
		"the query parameter limit must be a number from 1 to 1000": "limit must be a number from 1 to 1000.",
		"the body is one line; curl -d drops a file's line breaks":  "The body is one line.",
		`no key is named "4096 bytes"; list them with GET /keys`:    `No key is named "4096 bytes".`,
	} {
		const format = "async (detail) => (await import('./console/lib/format.js')).formatSentence(detail)"
		if actual := tab.evaluateScript(format, detail); actual != expected {
			t.Errorf("formatSentence(%q) is %q, expected %q", detail, actual, expected)
		}
	}
}
