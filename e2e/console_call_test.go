package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/mochi-mqtt/server/v2/packets"
	"pgregory.net/rapid"
)

func TestConsoleAndCurlCommandSendSameBytes(t *testing.T) {
	const id = "it's $HOME?"
	const params = "{\"n\": 12345678901234567890.10,\n \"2\":1e400, \"text\":\"it's `id` $(id) \\\\ \\u00e9 é!\"}"
	g := startGateway(t, "")
	device := g.addDevice(id, 1)
	sent := make(chan string, 2)
	device.serveCommands(func(command *packets.Packet) string {
		sent <- string(command.Payload)
		return params
	})
	tab := g.signInToConsole().navigateTo("#/device?id="+url.QueryEscape(id)).fillField("[name=method]", "o'pen")
	tab.fillField("[name=params]", `1,"persistent":true`).activateControl("Send command").
		waitForText(".error-text", "Not JSON")
	tab.fillField("[name=params]", params).activateControl("Send command").
		waitForText(".outcome pre", `"n": 12345678901234567890.10,`+"\n"+`  "2": 1e400`)

	line := tab.getText(".curl pre")
	shell := exec.Command("sh", "-c", line)
	shell.Env = []string{"PATH=" + os.Getenv("PATH"), "GATEWAY_API_KEY=" + adminKey}
	reply, err := shell.Output()
	if string(reply) != params || strings.Contains(line, adminKey) {
		t.Fatalf("%s printed %s (%v), expected the params and no API key in the command", line, reply, err)
	}
	for range 2 {
		actual := receiveWithTimeout(t, "a command", sent)
		if actual != `{"method":"o'pen","params":`+params+`}` {
			t.Errorf("the device received %s", actual)
		}
	}
}

func TestConsoleSendsOnceAndShowsDeliveryStatus(t *testing.T) {
	g := startGateway(t, "")
	device := g.addDevice("door", 1)
	tab := g.signInToConsole("409", "504").navigateTo("#/device?id=door").waitForText(".notice", "Reachable").
		fillField("[name=method]", "unlock").fillField("[name=timeout]", "5m")
	const send = "form .primary"
	tab.runActions(chromedp.Click(chromedp.CSS(send)), chromedp.Click(chromedp.CSS(send))).pressKeys(kb.Enter)
	command := device.ack(device.nextMessage())
	tab.navigateTo("#/limits").navigateTo("#/device?id=door").waitForText(".outcome", "Waiting").
		runActions(chromedp.Click(chromedp.CSS(send)))
	device.reply(command, `"open"`)
	tab.waitForText(".outcome", "The device replied", "open")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#", "1")

	// The second click of a double click can arrive after a fast device has already replied.
	tab.fillField("[name=method]", "quick").activateControl("Send command")
	device.reply(device.ack(device.nextMessage()), "\xff\x00")
	tab.waitForText(".outcome", "ff 00").waitUntil("(send) => document.querySelector(send).ariaDisabled === 'false'", send)
	tab.runActions(chromedp.QueryAfter(chromedp.CSS(send),
		func(ctx context.Context, target *chromedp.Target, nodes []*chromedp.Node) (chromedp.Void, error) {
			return chromedp.MouseClickNode(nodes[0], chromedp.ClickCount(2))(ctx, target)
		}))

	tab.fillField("[name=method]", "ignored").fillField("[name=timeout]", "3s").activateControl("Send command").
		waitForText(".outcome", "It may have run", "HTTP 504")
	g.get("/calls").assertStatus(http.StatusOK, "calls.#.method", `["ignored","quick","unlock"]`)
	device.close()
	tab.waitForText(".badge", "Disconnected").activateControl("Send command").activateControl("Send again").
		waitForText(".outcome", "Not sent", "HTTP 409")
}

func TestConsoleDoesNotResendCommandAfterLostResponse(t *testing.T) {
	g := startGateway(t, "")
	var commands, posts atomic.Int32
	g.addDevice("door", 1).serveCommands(func(*packets.Packet) string {
		return fmt.Sprintf(`"command %d"`,
			commands.Add(1))
	})
	var isRestored atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(g.url)))
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	forward.ModifyResponse = func(response *http.Response) error {
		if strings.Contains(response.Request.URL.RawQuery, "idempotencyKey") {
			return net.ErrClosed // otherwise the form would find the outcome without a retry
		}
		if response.Request.Method != http.MethodPost || isRestored.Load() {
			return nil
		}
		posts.Add(1)
		return net.ErrClosed
	}
	proxy := httptest.NewServer(http.StripPrefix("/prefix", forward))
	t.Cleanup(proxy.Close)

	tab := openConsole(t, proxy.URL+"/prefix/", "net::ERR_").signIn(adminKey).navigateTo("#/device?id=door").
		waitForText(".notice", "Reachable")
	tab.fillField("[name=method]", "unlock").activateControl("Send command").
		waitForText(".outcome", "It may have run: the answer was lost")
	t.Logf("the browser sent the POST %d times, including automatic retries", posts.Load())
	isRestored.Store(true)
	tab.activateControl("Retry safely").waitForText(".outcome", "The device replied", "command 1", "earlier request")
	if commands.Load() != 1 {
		t.Errorf("the device received %d commands, expected 1", commands.Load())
	}
}

func TestConsoleExtractsAndIndentsJSONLosslessly(t *testing.T) {
	tab := openConsole(t, startGateway(t, "").url)
	text := rapid.Map(rapid.StringOf(rapid.RuneFrom([]rune("\"\\{}[],: aé\n\u2028"))), func(s string) string {
		return string(must(json.Marshal(s)))
	})
	var value *rapid.Generator[string]
	nested := rapid.Deferred(func() *rapid.Generator[string] { return value })
	member := rapid.Custom(func(t *rapid.T) string { return text.Draw(t, "name") + " : " + nested.Draw(t, "value") })
	value = rapid.OneOf(text,
		rapid.SampledFrom([]string{"null", "-0", "1.10", "1e400", "12345678901234567890", `"reply"`}),
		rapid.Map(rapid.SliceOfN(nested, 0, 3), func(all []string) string { return "[" + strings.Join(all, ", ") + "]" }),
		rapid.Map(rapid.SliceOfN(member, 0, 3), func(all []string) string { return "{" + strings.Join(all, ",\n") + "}" }))
	rapid.Check(t, func(t *rapid.T) {
		before, reply := value.Draw(t, "before"), value.Draw(t, "reply")
		actual := tab.evaluateScript(
			"async (json) => (await import('./console/lib/callrecord.js')).formatPayload(json, 'reply')",
			`{"before":`+before+`,"reply":`+reply+`}`)
		var expected bytes.Buffer
		if err := json.Indent(&expected, []byte(reply), "", "  "); err != nil || actual != expected.String() {
			t.Fatalf("formatPayload returned %s, expected %s (%v)", actual, &expected, err)
		}
	})
}
