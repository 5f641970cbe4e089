package asynchttp

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// exchangeBytes sends input in two writes, and describes the responses without the headers that may differ.
func (f *fixture) exchangeBytes(input []byte, splitIndex int) string {
	socket := must(net.Dial("tcp", f.address)).(*net.TCPConn)
	defer func() { _ = socket.Close() }()
	_ = socket.SetLinger(0) // otherwise the ports run out
	_ = socket.SetDeadline(time.Now().Add(testTimeout))
	_, _ = socket.Write(input[:splitIndex])
	_, _ = socket.Write(input[splitIndex:])
	_ = socket.CloseWrite()
	output, _ := io.ReadAll(socket) // a server that leaves input unread resets the connection
	var description strings.Builder
	reader := bufio.NewReader(bytes.NewReader(output))
	for {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return description.String()
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		response.Header.Del("Date")
		response.Header.Del("X-Async")
		fmt.Fprintf(&description, "%s %s %v %q %q\n", response.Proto, response.Status, response.Close, response.Header, body)
	}
}

// FuzzSameResponsesAsNetHTTP sends the same bytes to a Server with a poller and to net/http alone.
func FuzzSameResponsesAsNetHTTP(f *testing.F) {
	call := formatPost("/call/a", "{}")
	withHeader := func(line string) string { return strings.Replace(call, "Host:", line+"\r\nHost:", 1) }
	for _, seed := range []string{
		call, call + call, call + "\r\n" + call, call + "\r\n\r\n\r\n" + call, call + getRequest + call, "\r\n" + call,
		call + "\r\n" + getRequest, call + "PO", call[:len(call)-1], formatPost("/call/unread", call) + call,
		formatPost("/call/inline?a=%zz", ""), formatPost("/call/%zz", ""), formatPost("http://gateway/call/a", ""),
		strings.ReplaceAll(call, "\r\n", "\n") + call, strings.Replace(call, "1.1", "1.0", 1) + call,
		strings.Replace(call, "1.1", "2.0", 1), strings.Replace(call, "Host: gateway\r\n", "", 1),
		strings.Replace(call, "gateway", "gate way", 1), strings.Replace(call, "gateway", "", 1),
		withHeader("Host: other"), withHeader("Content-Length: 3"), withHeader("Content-Length: 2"),
		withHeader("Bad Name: x"), withHeader("Name : x"), withHeader("A: \x01"), withHeader("A: b\r\n c"),
		withHeader("Connection: close") + call, withHeader("Expect: 100-continue") + call, withHeader("Expect: other"),
		call + withHeader("Accept: text/event-stream") + call, getRequest + withHeader("Accept: a/b, TEXT/event-stream"),
		withHeader("Accept: text/event-stream;q=0") + call,
		withHeader("Upgrade: h2c"), withHeader("Transfer-Encoding: gzip"), withHeader("Pragma: no-cache"),
		withHeader("A: " + strings.Repeat("b", 4000)), withHeader("A: " + strings.Repeat("b", 6000)),
		withHeader(strings.Repeat("A:\r\n", 600) + "A:"),
		call + call + formatPost("/call/b?c=d", "[]"), call + call + formatPost("/call/%zz", "{}"),
		call + call + formatPost("/call/a\nb", "{}"), call + call + formatPost("/call/a b", "{}"),
		withHeader("Authorization: a") + withHeader("Authorization: a") + withHeader("Authorization: b"),
		"POST /call/a HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n" +
			"1\r\nx\r\n0\r\n\r\n" + call,
	} {
		f.Add([]byte(seed), uint16(0))
		f.Add([]byte(seed), uint16(30))
	}
	asyncFixture := startFixture(f, true)
	plainFixture := startFixture(f, false)
	f.Fuzz(func(t *testing.T, input []byte, split uint16) {
		for _, excluded := range []string{"hold", "large", "panic", "HEAD", "%6", "%7"} {
			if bytes.Contains(input, []byte(excluded)) {
				return // the response would need the test's help, or could not be framed without its request
			}
		}
		splitIndex := min(int(split), len(input))
		expected := plainFixture.exchangeBytes(input, splitIndex)
		for attempt := range 3 { // the second attempt adds the headers to the headerCache
			if actual := asyncFixture.exchangeBytes(input, splitIndex); actual != expected {
				t.Errorf("the responses of attempt %d are\n%s\nexpected\n%s", attempt, actual, expected)
			}
		}
	})
}
