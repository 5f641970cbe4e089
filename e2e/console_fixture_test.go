package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// A browserTab is the console in a dedicated Chromium process. The test fails on any exception, content security
// policy violation or other message above debug level in the browser's log.
type browserTab struct {
	t                 testing.TB
	ctx               context.Context
	url               string
	downloadDirectory string
}

// openConsole loads the console. A failed request fails the test, unless its log message contains one of
// allowedErrors.
func openConsole(t testing.TB, url string, allowedErrors ...string) *browserTab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(findProgram(t, "chromium")), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	tab := &browserTab{t: t, ctx: ctx, url: url, downloadDirectory: t.TempDir()}
	messages := chromedp.Console(ctx)
	logRead := make(chan struct{})
	go func() {
		defer close(logRead)
		for message, err := range messages {
			if err != nil {
				return
			}
			isAllowed := message.Type == chromedp.ConsoleDebug
			for _, text := range allowedErrors {
				isAllowed = isAllowed || (message.Source == "network" && strings.Contains(message.Text, text))
			}
			if !isAllowed {
				t.Errorf("the browser logged %v (%s)", message, message.URL)
			}
		}
	}()
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		closeTab()
		release()
		<-logRead
	})
	tab.runActions(chromedp.Navigate(url))
	must(chromedp.CallBrowser(ctx, browser.SetDownloadBehavior,
		browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: tab.downloadDirectory}))
	return tab
}

// signInToConsole opens the console and signs in with the gateway's API key.
func (g *gateway) signInToConsole(allowedErrors ...string) *browserTab {
	g.t.Helper()
	return openConsole(g.t, g.url, allowedErrors...).signIn(g.key)
}

func (tab *browserTab) signIn(key string) *browserTab {
	tab.t.Helper()
	tab.fillField("input[type=password]", key).pressKeys(kb.Enter)
	return tab.waitForText("nav", "Devices")
}

func (tab *browserTab) runActions(actions ...chromedp.Action[chromedp.Void]) *browserTab {
	tab.t.Helper()
	ctx, cancel := context.WithTimeout(tab.ctx, testTimeout)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		tab.t.Fatal(err)
	}
	return tab
}

// evaluateScript calls a JavaScript function with args, and returns its result as a string.
func (tab *browserTab) evaluateScript(function string, args ...string) string {
	tab.t.Helper()
	expression := fmt.Sprintf("(async () => String(await (%s)(...%s)))()",
		function, must(json.Marshal(append([]string{}, args...))))
	result, err := chromedp.Run(tab.ctx, chromedp.Evaluate[string](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		tab.t.Fatalf("%s: %v", function, err)
	}
	return result
}

// waitUntil waits for a JavaScript function to return true.
func (tab *browserTab) waitUntil(function string, args ...string) *browserTab {
	tab.t.Helper()
	deadline := time.Now().Add(testTimeout)
	for tab.evaluateScript(function, args...) != "true" {
		if time.Now().After(deadline) {
			tab.t.Fatalf("timed out waiting for %s with %q; page text:\n%.4000s",
				function, args, tab.evaluateScript("() => document.body.innerText"))
		}
		time.Sleep(20 * time.Millisecond)
	}
	return tab
}

func (tab *browserTab) navigateTo(hash string) *browserTab {
	tab.t.Helper()
	tab.evaluateScript(`(hash) => new Promise((resolve) => {
		addEventListener('hashchange', resolve);
		location.hash = hash;
	})`, hash)
	return tab
}

// waitForText waits until each of texts appears in some element that matches selector.
func (tab *browserTab) waitForText(selector string, texts ...string) *browserTab {
	tab.t.Helper()
	return tab.waitUntil(`(selector, ...texts) => {
		const elements = [...document.querySelectorAll(selector)];
		return texts.every((text) => elements.some((e) => e.innerText.includes(text)));
	}`, append([]string{selector}, texts...)...)
}

// waitForCount waits until the expected number of elements match selector.
func (tab *browserTab) waitForCount(selector string, expected int) *browserTab {
	tab.t.Helper()
	return tab.waitUntil("(selector, count) => document.querySelectorAll(selector).length == count", selector,
		fmt.Sprint(expected))
}

func (tab *browserTab) getText(selector string) string {
	tab.t.Helper()
	return tab.evaluateScript("(selector) => document.querySelector(selector).textContent", selector)
}

// fillField replaces the value of the field that matches selector with text.
func (tab *browserTab) fillField(selector, text string) *browserTab {
	tab.t.Helper()
	tab.waitUntil(`(selector) => {
		const field = document.querySelector(selector);
		field?.focus();
		field?.select();
		return Boolean(field);
	}`, selector)
	must(chromedp.Call(tab.ctx, input.InsertText, input.InsertTextParams{Text: text}))
	return tab
}

func (tab *browserTab) pressKeys(keys string) *browserTab {
	tab.t.Helper()
	return tab.runActions(chromedp.KeyEvent(keys))
}

// activateControl waits for an enabled button or link with the given label, and presses Enter on it. For a link within
// the console, it also waits for hashchange: Chromium would deliver the next key to the old page first.
func (tab *browserTab) activateControl(label string) *browserTab {
	tab.t.Helper()
	for {
		tab.waitUntil(prepareActivationScript, label).pressKeys(kb.Enter)
		tab.waitUntil("() => window.activationState !== 'navigating'")
		if tab.evaluateScript("() => window.activationState") != "missed" {
			return tab
		}
	}
}

// prepareActivationScript focuses a control. If a render takes the focus before the key arrives, it discards the key.
const prepareActivationScript = `(label) => {
	const control = [...document.querySelectorAll('a, button, summary')]
		.filter((e) => [e.textContent, e.ariaLabel].includes(label) && e.ariaDisabled !== 'true')
		.find((e) => {
			e.focus(); // no effect behind a modal dialog
			return e === document.activeElement;
		});
	if (!control) return false;
	const discard = (event) => {
		event.preventDefault();
		event.stopImmediatePropagation();
	};
	const handleClick = (event) => {
		const isNavigation = control.getAttribute('href')?.startsWith('#') && control.href !== location.href;
		if (!isNavigation || event.defaultPrevented) return;
		window.activationState = 'navigating';
		addEventListener('hashchange', () => { window.activationState = 'done'; }, { once: true });
	};
	const handleKey = (event) => {
		if (event.target === control) return;
		window.activationState = 'missed';
		discard(event);
		addEventListener('keypress', discard, options);
	};
	const controller = new AbortController();
	window.activationState = 'done';
	const { signal } = controller;
	const options = { capture: true, signal };
	addEventListener('keydown', handleKey, options);
	addEventListener('click', handleClick, { signal });
	addEventListener('keyup', () => controller.abort(), options);
	return true;
}`

// selectOption types prefix into the page's <select>, which selects the first option that starts with it.
func (tab *browserTab) selectOption(prefix string) *browserTab {
	tab.t.Helper()
	return tab.runActions(chromedp.Focus(chromedp.CSS("select"))).pressKeys(prefix)
}

// setOption selects the option with the given value.
func (tab *browserTab) setOption(selector, value string) *browserTab {
	tab.t.Helper()
	return tab.waitUntil(`(selector, value) => {
		const select = document.querySelector(selector);
		if (!select) return false;
		select.value = value;
		for (const type of ['input', 'change']) select.dispatchEvent(new Event(type, { bubbles: true }));
		return select.value === value;
	}`, selector, value)
}

func (tab *browserTab) toggleCheckbox(selector string) *browserTab {
	tab.t.Helper()
	return tab.waitUntil(`(selector) => {
		document.querySelector(selector)?.focus();
		return document.activeElement.matches(selector);
	}`, selector).pressKeys(" ")
}

func (tab *browserTab) reload() *browserTab {
	tab.t.Helper()
	return tab.runActions(chromedp.Reload())
}

func (tab *browserTab) goBack() *browserTab {
	tab.t.Helper()
	tab.evaluateScript(`() => new Promise((resolve) => {
		addEventListener('hashchange', resolve);
		history.back();
	})`)
	return tab
}

func (tab *browserTab) setViewport(width int) *browserTab {
	tab.t.Helper()
	return tab.runActions(chromedp.EmulateViewport(int64(width), 900))
}

// setTheme emulates the system setting "light" or "dark".
func (tab *browserTab) setTheme(theme string) *browserTab {
	tab.t.Helper()
	must(chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
	}))
	return tab
}

// saveScreenshots writes the page at three widths and in both themes to the directory in CONSOLE_SCREENSHOTS.
// Without that variable it does nothing.
func (tab *browserTab) saveScreenshots(name string) *browserTab {
	tab.t.Helper()
	directory := os.Getenv("CONSOLE_SCREENSHOTS")
	if directory == "" {
		return tab
	}
	for _, theme := range []string{"dark", "light"} {
		for _, width := range []int{390, 900, 1920} {
			tab.setTheme(theme).setViewport(width)
			image := must(chromedp.Run(tab.ctx, chromedp.FullScreenshot(100)))
			path := filepath.Join(directory, fmt.Sprintf("%s-%d-%s.png", name, width, theme))
			if err := os.WriteFile(path, image, 0o600); err != nil {
				tab.t.Fatal(err)
			}
		}
	}
	return tab.setViewport(1280)
}

func (tab *browserTab) waitForDownload(name string) string {
	tab.t.Helper()
	var content []byte
	waitUntil(tab.t, name+" is downloaded", func() bool {
		content, _ = os.ReadFile(filepath.Join(tab.downloadDirectory, name))
		return len(content) > 0
	})
	return string(content)
}
