package asynchttp

import (
	"net/http"
	"strings"
	"testing"
)

func FuzzAcceptsEventStream(f *testing.F) {
	for accept, expected := range map[string]bool{
		"text/event-stream": true, "application/json, TEXT/Event-Stream ; q=0.5": true,
		"text/event-stream;q=0.0": false, "*/*": false, "text/*": false, "text/event-streams": false,
	} {
		if actual := AcceptsEventStream(&http.Request{Header: http.Header{"Accept": {accept}}}); actual != expected {
			f.Errorf("AcceptsEventStream is %v for %q", actual, accept)
		}
		f.Add(accept)
	}
	f.Fuzz(func(t *testing.T, accept string) {
		isAccepted := AcceptsEventStream(&http.Request{Header: http.Header{"Accept": {accept}}})
		if isAccepted && !strings.Contains(strings.ToUpper(accept), "TEXT/EVENT-STREAM") {
			t.Errorf("%q is accepted, although it does not name the type", accept)
		}
	})
}

func TestEventStreamRequestGoesToNetHTTPInBothDirections(t *testing.T) {
	call := formatPost("/call/a", "x")
	streamedCall := strings.Replace(call, "Host:", "Accept: text/event-stream\r\nHost:", 1)
	c := startFixture(t, true).connect()
	for _, request := range []string{call, streamedCall, streamedCall, call} {
		c.send(request)
		c.assertResponse(request == call, "x")
	}
}
