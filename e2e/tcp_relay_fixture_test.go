package e2e

import (
	"io"
	"net"
	"testing"
)

// startTCPServer listens on a loopback port until the test ends. It calls serve on a new goroutine for each
// connection, and closes the connection when serve returns.
func startTCPServer(t testing.TB, serve func(client net.Conn)) (address string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = client.Close() }()
				serve(client)
			}()
		}
	}()
	return listener.Addr().String()
}

// A copyFunc is io.Copy, or a function that also injects a fault.
type copyFunc = func(io.Writer, io.Reader) (int64, error)

// relayConnection runs copyBytes in both directions between client and the connection from dial. It returns once the
// client's direction has ended.
func relayConnection(client net.Conn, dial func() (net.Conn, error), copyBytes copyFunc) {
	server, err := dial()
	if err != nil {
		return
	}
	go func() {
		_, _ = copyBytes(client, server)
		_ = client.(*net.TCPConn).CloseWrite() // Close would discard what a client has sent before closing its socket
	}()
	_, _ = copyBytes(server, client)
	_ = server.Close()
}

// newDialer returns a function that connects to address and writes prefix, the bytes already read from the client.
func newDialer(address string, prefix ...byte) func() (net.Conn, error) {
	return func() (net.Conn, error) {
		server, err := net.Dial("tcp", address)
		if err == nil {
			_, _ = server.Write(prefix) // after an error, the next write fails too
		}
		return server, err
	}
}
