package asynchttp

import (
	"bufio"
	"strings"
	"testing"
)

// formatHeader has field names in lower case, as some clients send them.
func formatHeader(target, secret string) string {
	return "POST " + target + " HTTP/1.1\r\nhost: gateway\r\nauthorization: " + secret + "\r\naccept: */*"
}

func parseHeader(t *testing.T, s *Server, target string) {
	t.Helper()
	c := &conn{server: s}
	c.reader = bufio.NewReader(strings.NewReader(formatHeader(target, "secret") + "\r\n\r\n"))
	if err := c.peekRequest(); err != nil || c.parseRequest() == nil {
		t.Fatalf("the request for %s was not parsed; the read error is %v", target, err)
	}
}

func TestRepeatedHeaderIsCachedForEveryTarget(t *testing.T) {
	s := &Server{pathPrefixes: []string{"/call/"}}
	key := newHeaderKey([]byte(formatHeader("/call/c?d=e", "secret")))
	parseHeader(t, s, "/call/a")
	if s.headers.findRequest(key) != nil {
		t.Error("a header was cached before it was repeated")
	}
	parseHeader(t, s, "/call/b")
	request := s.headers.findRequest(key)
	if request == nil || request.RequestURI != "/call/c?d=e" || request.URL.Path != "/call/c" ||
		request.Header.Get("Authorization") != "secret" {
		t.Errorf("found %+v, expected the cached header with the new target", request)
	}
}

func TestHeadersThatShareASlotAreDistinguished(t *testing.T) {
	s := &Server{pathPrefixes: []string{"/call/"}}
	parseHeader(t, s, "/call/a")
	parseHeader(t, s, "/call/a")
	other := newHeaderKey([]byte(formatHeader("/call/a", "other")))
	other.hash = newHeaderKey([]byte(formatHeader("/call/a", "secret"))).hash
	if request := s.headers.findRequest(other); request != nil {
		t.Errorf("found the header %v of another request", request.Header)
	}
}
