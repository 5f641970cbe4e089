package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestSignInChecksStateNonceAndVerifierOnAnyNode(t *testing.T) {
	t.Parallel()
	p := newIdentityProvider(t)
	p.HasClaimsInIDToken = true
	config := strings.Replace(p.start().formatConfig(), "console", "confidential-console\n  clientSecret: secret", 1)
	c := startCluster(t, 2, config)
	first, second := c.nodes[0].createGroupKeys().waitForProvider(), c.nodes[1].waitForProvider()

	callback := first.authorizeUser("user-1")
	other := first.authorizeUser("user-2")
	second.completeSignIn(signIn{callback.RedirectURI, callback.Code, other.State, callback.Verifier}).
		assertStatus(http.StatusBadRequest).assertDetailContains("state")
	second.completeSignIn(signIn{callback.RedirectURI, other.Code, callback.State, callback.Verifier}).
		assertStatus(http.StatusUnauthorized).assertDetailContains("invalid_grant")
	second.completeSignIn(first.authorizeUser("user-1", "nonce", "other")).
		assertStatus(http.StatusUnauthorized).assertDetailContains("nonce")
	second.completeSignIn(first.authorizeUser("guest")).assertStatus(http.StatusForbidden)
	first.post("/oidc/authorize", `{"redirectUri":"javascript:1"}`).assertStatus(http.StatusBadRequest).
		assertDetailContains("redirectUri")

	token := second.completeSignIn(callback).assertStatus(http.StatusOK).getField("token")
	second.completeSignIn(callback).assertStatus(http.StatusUnauthorized).assertDetailContains("invalid_grant")
	p.stop()
	for _, g := range c.nodes {
		g.withAPIKey(token).get("/console/whoami").
			assertStatus(http.StatusOK, "name", "pumps", "user.subject", "user-1", "user.name", "Name of user-1")
	}
	second.completeSignIn(callback).assertStatus(http.StatusServiceUnavailable)
}

const signInLabel = "Sign in with SSO"

// waitForNavigation is waitForText across navigations, during which a script cannot be evaluated.
func (tab *browserTab) waitForNavigation(selector string) *browserTab {
	tab.t.Helper()
	waitUntil(tab.t, "a page has "+selector, func() bool {
		expression := "document.readyState === 'complete' && document.querySelector(`" + selector + "`) !== null"
		isPresent, _ := chromedp.Run(tab.ctx, chromedp.Evaluate[bool](expression))
		return isPresent
	})
	return tab
}

// submitProviderLogin starts at the console's sign-in page, and returns once the console has loaded again.
func (tab *browserTab) submitProviderLogin(login, button string) *browserTab {
	tab.t.Helper()
	tab.activateControl(signInLabel).waitForNavigation("[name=login]").fillField("[name=login]", login)
	return tab.activateControl(button).waitForNavigation(".shell, .signin")
}

func TestConsoleSignsInThroughTheProvider(t *testing.T) {
	p := newIdentityProvider(t)
	g := startGateway(t, p.formatConfig()+"  refreshInterval: 100ms\n").createGroupKeys()
	g.withNewKey(`{"name":"installer","role":"admin"}`)
	g.registerDevices("pump-1", "door-1")
	tab := openConsole(t, g.url+"/#/devices", "401", "403", "503")
	tab.activateControl(signInLabel).waitForText(".error-text", "identity provider is unavailable")
	tab.signIn(adminKey).activateControl("Sign out")

	p.start()
	g.waitForProvider()
	tab.submitProviderLogin("user-1", "Deny").waitForText(".error-text", "the user has declined")
	tab.submitProviderLogin("guest", "Allow").waitForText(".error-text", "no group")
	tab.submitProviderLogin("user-1", "Allow").waitForText(".account", "Name of user-1").waitForCount("tbody tr", 1)
	tab.runActions(chromedp.Reload()).waitForText(".account", "Name of user-1")
	if actual := tab.evaluateScript("() => location.href"); actual != g.url+"/#/devices" {
		t.Errorf("the URL is %s, expected that of the page before the sign-in", actual)
	}
	token := tab.evaluateScript("() => sessionStorage.getItem('twoway.key')")
	exposedText := tab.evaluateScript("() => document.cookie + JSON.stringify(localStorage) + document.body.outerHTML")
	if strings.Contains(exposedText+g.getOutput(), token) {
		t.Errorf("the session token leaked into the cookies, localStorage, DOM or log: %s", exposedText)
	}

	// The provider still has the session of user-1, and must show its login page nevertheless.
	tab.activateControl("Sign out").waitForText("h1", "Sign in").waitUntil("() => sessionStorage.length === 0")
	g.withAPIKey(token).get("/limits").assertStatus(http.StatusUnauthorized).assertDetailContains("signed out")
	tab.submitProviderLogin("technician", "Allow").waitForText(".account", "Name of technician").navigateTo("#/import")
	csvPath := writeFile(t, "devices.csv", "id\na\nb\n")
	tab.runActions(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{csvPath}))
	tab.activateControl("Import 2 devices").waitForText(".notice", "2 tokens generated")
	g.delete("/keys/installer").assertStatus(http.StatusNoContent)
	tab.waitForText(".outage", "installer").activateControl("Download tokens").waitForDownload("tokens.csv")
	tab.waitForText(".signin", "Your session has ended")
}

func TestConsoleSessionEndsWithTheIDToken(t *testing.T) {
	p := newIdentityProvider(t)
	g := startGateway(t, p.formatConfig()+"  refreshInterval: 100ms\n").createGroupKeys()
	tab := openConsole(t, g.url, "401")
	retryWithLongerLifetime(t, func(lifetimeSeconds int) bool {
		p.IDTokenSeconds = lifetimeSeconds
		p.start()
		g.waitForMetrics("twoway_oidc_provider_up", "1")
		tab.submitProviderLogin("user-1", "Allow")
		wasSignedIn := tab.evaluateScript("() => document.querySelector('.shell') !== null") == "true"
		tab.waitForCount(".signin", 1)
		return wasSignedIn
	})
	tab.waitForText(".error-text", "Your session has ended").waitUntil("() => sessionStorage.length === 0")
}
