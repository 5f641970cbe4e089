package e2e

import (
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"
)

func (tab *browserTab) uploadFile(name, text string) *browserTab {
	tab.t.Helper()
	paths := []string{writeFile(tab.t, name, text)}
	return tab.runActions(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), paths))
}

// assertTokensWork downloads the import's tokens, and checks that they are those of expectedCount stored devices.
func (tab *browserTab) assertTokensWork(g *gateway, expectedCount string) {
	tab.t.Helper()
	tokens := tab.activateControl("Download tokens").waitForDownload("tokens.csv")
	g.post("/devices?dryRun=true", tokens).assertStatus(http.StatusOK, "unchanged", expectedCount, "updated", "0")
}

func TestConsoleImportPreviewShowsReplacedTokensAndSample(t *testing.T) {
	g := startGateway(t, "")
	g.post("/devices", "name,token\nsame,t1\nrekeyed,t2\n").assertStatus(http.StatusOK)
	const file = "Name,Token,Colour\nsame,t1,red\nrekeyed,t3,red\n<b>added,,red\n"
	tab := g.signInToConsole().navigateTo("#/import").uploadFile("site.csv", file).
		waitForText(".notice", "replaces the token of 1 existing device", "for rekeyed").
		waitForText(".facts", "Unchanged\n1", "Id column\nName", "Ignored columns\nColour").
		waitForText(".sample td", "<b>added", "Unchanged", "Token").saveScreenshots("import-preview")
	tab.activateControl("Import 2 devices").waitForText("dialog", "token of 1 device").
		activateControl("Replace and import").waitForText(".notice", "1 created, 1 updated, 1 unchanged").
		saveScreenshots("import-result")

	tab.activateControl("Done").waitForText("dialog", "will be lost").activateControl("Stay").
		activateControl("Devices").waitForText(".notice", "have not been downloaded")
	tab.activateControl("Sign out").waitForText("dialog", "tokens of site.csv").activateControl("Stay").
		activateControl("Return to the import").assertTokensWork(g, "1")

	tab.activateControl("Done").waitForCount("tbody tr", 3).navigateTo("#/import").uploadFile("site.csv", file).
		waitForText(".notice", "changes nothing").waitForCount("main .primary", 0)
	const hubExport = `{"id":"hub-1","authentication":{"symmetricKey":{"primaryKey":"YWJj","secondaryKey":"ZGVm"}}}`
	tab.uploadFile("devices.txt", hubExport).waitForText(".sample", "hub-1").activateControl("Import 1 device").
		waitForText(".notice", "Imported devices.txt")
}

func TestConsoleImportRecoversTokensAfterLostResponse(t *testing.T) {
	const file = "id\npump\nfan\n"
	loseResponse := func(t *testing.T) (*gateway, *browserTab) {
		g := startGateway(t, "")
		proxy := g.startLossyProxy()
		tab := proxy.signInToConsole().navigateTo("#/import").uploadFile("site.csv", file).waitForText(".notice", "ready")
		proxy.dropResponses(http.MethodPost, "/devices")
		tab.activateControl("Import 2 devices").waitForText(".notice", "may have happened").saveScreenshots("import-lost")
		proxy.restore()
		g.get("/devices").assertStatus(http.StatusOK, "devices.#", "2")
		return g, tab
	}
	t.Run("retry", func(t *testing.T) {
		g, tab := loseResponse(t)
		tab.activateControl("Retry safely").waitForText(".notice", "already stored its 2 devices").assertTokensWork(g, "2")
	})
	t.Run("reload", func(t *testing.T) {
		g, tab := loseResponse(t)
		// The browser's own prompt would block the reload.
		tab.evaluateScript("() => { BeforeUnloadEvent.prototype.preventDefault = () => {}; }")
		tab.reload().waitForText(".notice", "Choose the same file again").uploadFile("other.csv", "id\nlamp\n").
			waitForText(".notice", "discard the tokens of site.csv")
		tab.uploadFile("site.csv", file).activateControl("Recover the tokens").assertTokensWork(g, "2")
	})
}
