package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
)

// A rawCaller sends HTTP/1.1 requests on one connection, without waiting for their responses.
type rawCaller struct {
	*gateway
	socket *net.TCPConn
	reader *bufio.Reader
}

func (g *gateway) connectRawCaller() *rawCaller {
	socket := dialAndWrite(g.t, g.url, "").(*net.TCPConn)
	return &rawCaller{g, socket, bufio.NewReader(socket)}
}

func (g *gateway) formatRequest(method, path, body string) string {
	return fmt.Sprintf("%s %s HTTP/1.1\r\nHost: gateway\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s",
		method, path, g.key, len(body), body)
}

func (c *rawCaller) writeRequest(method, path, body string) {
	must(io.WriteString(c.socket, c.formatRequest(method, path, body)))
}

func (c *rawCaller) readResponse() *apiResponse {
	response := must(http.ReadResponse(c.reader, nil)) //nolint:bodyclose // the linter does not follow must
	defer func() { _ = response.Body.Close() }()
	return &apiResponse{
		t: c.t, status: response.StatusCode, header: response.Header, body: string(must(io.ReadAll(response.Body))),
	}
}

func TestPipelinedRequestsRunOneAtATimeInOrder(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	door := g.addDevice("door", 1)
	caller := g.connectRawCaller()
	caller.writeRequest(http.MethodPost, "/twoway/door", newSlowCallBody("first"))
	caller.writeRequest(http.MethodGet, "/status", "")
	caller.writeRequest(http.MethodPost, "/api/rpc/twoway/door", newSlowCallBody("second"))
	caller.writeRequest(http.MethodPost, "/twoway/unknown", newSlowCallBody("third"))
	first := door.nextCommand("first")
	g.get("/status").assertStatus(http.StatusOK, "inFlight", "1")
	door.reply(first, "1")
	door.reply(door.nextCommand("second"), "2")
	caller.readResponse().assertReply("1")
	caller.readResponse().assertStatus(http.StatusOK, "inFlight", "0")
	caller.readResponse().assertReply("2")
	caller.readResponse().assertError(http.StatusNotFound, "unknown_device", "not_sent")
}

func TestHangUpWithdrawsQueuedCallBeforePipelinedRequest(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "limits: {device: 1}")
	door := g.addDevice("door", 1)
	release := g.holdPermit("door", door)
	caller := g.connectRawCaller()
	caller.writeRequest(http.MethodPost, "/twoway/door", newSlowCallBody("unlock"))
	caller.writeRequest(http.MethodPost, "/twoway/door", newSlowCallBody("unlock"))
	g.waitForField("/status", "waiting", "1")
	_ = caller.socket.CloseWrite()
	for range 2 {
		caller.readResponse().assertError(http.StatusConflict, "cancelled", "not_sent")
	}
	release()
	g.assertRoundTrip("door", door)
}

func TestHalfClosedCallerReadsReplyToSentCommand(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	door := g.addDevice("door", 1)
	caller := g.connectRawCaller()
	caller.writeRequest(http.MethodPost, "/twoway/door", newSlowCallBody("unlock"))
	command := door.nextCommand("unlock")
	_ = caller.socket.CloseWrite()
	door.reply(command, "true")
	caller.readResponse().assertReply("true")
}

func TestShutdownDeliversResponseOnOpenConnection(t *testing.T) {
	t.Parallel()
	g := launchGateway(t, "", "--mqtt", "127.0.0.1:0").waitUntilReady()
	door := g.addDevice("door", 1)
	caller := g.connectRawCaller()
	caller.writeRequest(http.MethodPost, "/twoway/door", newSlowCallBody("unlock"))
	command := door.nextCommand("unlock")
	g.signal(syscall.SIGTERM)
	g.waitForOutput("shutting down")
	door.reply(command, largeReply)
	caller.readResponse().assertReply(largeReply)
	if exitCode := g.waitForExit(); exitCode != 0 {
		t.Errorf("the exit code is %d", exitCode)
	}
}
