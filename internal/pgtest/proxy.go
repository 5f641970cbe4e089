//go:build unix

package pgtest

import (
	"bytes"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

// Fault is what a Proxy does at a COMMIT.
type Fault struct {
	Commits   bool // the server gets the COMMIT, and only its response is lost
	StaysDown bool // nothing passes afterwards, until Restore
}

// Proxy is a TCP proxy to the server that injects faults.
type Proxy struct {
	port               int
	nextFault          atomic.Pointer[Fault]
	isDown, isDropping atomic.Bool
}

// Proxy starts a proxy to the server, which runs until the test ends.
func (s *Server) Proxy() *Proxy {
	s.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	p := &Proxy{port: listener.Addr().(*net.TCPAddr).Port}
	s.t.Cleanup(func() { s.must(listener.Close()) })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, s.port)
		}
	}()
	return p
}

// URL names the database through the proxy.
func (p *Proxy) URL() string { return formatURL(p.port) }

// BreakNextCommit closes the connection that next sends a COMMIT.
func (p *Proxy) BreakNextCommit(fault Fault) { p.nextFault.Store(&fault) }

// DropTraffic drops every byte, and closes nothing.
func (p *Proxy) DropTraffic() { p.isDropping.Store(true) }

// Restore undoes DropTraffic and Fault.StaysDown.
func (p *Proxy) Restore() {
	p.isDown.Store(false)
	p.isDropping.Store(false)
}

func (p *Proxy) serve(client net.Conn, port int) {
	server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		_ = client.Close()
		return
	}
	var dropsResponse atomic.Bool
	var responses sync.WaitGroup
	responses.Go(func() {
		p.forward(server, client, func([]byte) bool { return !dropsResponse.Load() })
	})
	p.forward(client, server, func(sent []byte) bool {
		if !bytes.HasSuffix(sent, []byte("commit\x00")) {
			return true
		}
		fault := p.nextFault.Swap(nil)
		if fault == nil {
			return true
		}
		dropsResponse.Store(true)
		p.isDown.Store(fault.StaysDown)
		return fault.Commits
	})
	responses.Wait()
}

func (p *Proxy) forward(from, to net.Conn, shouldForward func([]byte) bool) {
	defer func() {
		_ = from.Close()
		_ = to.Close()
	}()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || p.isDown.Load() || !shouldForward(buffer[:n]) {
			return
		}
		if !p.isDropping.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction's read will fail too
		}
	}
}
