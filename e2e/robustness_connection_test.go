package e2e

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"time"
)

// runCallOnIrregularConnection makes a call that is pipelined, sent slowly or followed by a half-close.
func runCallOnIrregularConnection(c *recordingClient) {
	g := *c.chooseGateway(c.random)
	g.client = &http.Client{Transport: irregularTransport{rand.New(rand.NewPCG(c.random.Uint64(), 0))}}
	c.gateway = &g
	runCall(c)
}

// An irregularTransport sends each request on a new connection, between requests for other routes.
type irregularTransport struct{ random *rand.Rand }

func (t irregularTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	const otherRequest = "GET /healthz HTTP/1.1\r\nHost: gateway\r\n\r\n"
	socket, err := new(net.Dialer).DialContext(request.Context(), "tcp", request.URL.Host)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(request.Context(), func() { _ = socket.Close() })
	precedingCount := t.random.IntN(2)
	stream := bytes.NewBuffer(bytes.Repeat([]byte(otherRequest), precedingCount))
	if err := request.Write(stream); err != nil {
		return nil, err
	}
	stream.Write(bytes.Repeat([]byte(otherRequest), t.random.IntN(2)))
	for stream.Len() > 0 {
		if _, err := socket.Write(stream.Next(1 + t.random.IntN(400))); err != nil {
			return nil, err
		}
		time.Sleep(chooseDuration(t.random, 0, 5*time.Millisecond))
	}
	if choosePercent(t.random, 40) {
		_ = socket.(*net.TCPConn).CloseWrite()
	}
	reader := bufio.NewReader(socket)
	for range precedingCount {
		response, err := http.ReadResponse(reader, nil)
		if err != nil {
			return nil, err
		}
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
	}
	return http.ReadResponse(reader, request)
}
