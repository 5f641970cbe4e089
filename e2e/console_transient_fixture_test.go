package e2e

// activateAndWaitForText is activateControl and then waitForText, for text that the page removes after a few seconds.
// The page itself records the text, so a slow test cannot miss it.
func (tab *browserTab) activateAndWaitForText(label, selector, text string) *browserTab {
	tab.t.Helper()
	tab.evaluateScript(`(selector, text) => {
		window.hasShownText = false;
		new MutationObserver((_, observer) => {
			window.hasShownText = [...document.querySelectorAll(selector)].some((e) => e.innerText.includes(text));
			if (window.hasShownText) observer.disconnect();
		}).observe(document.body, { childList: true, subtree: true });
	}`, selector, text)
	return tab.activateControl(label).waitUntil("() => window.hasShownText", selector, text)
}
