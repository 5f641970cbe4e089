package trustedproxy

import (
	"bufio"
	"bytes"
	"errors"
	"net"

	"github.com/pires/go-proxyproto"
)

const (
	// maxV1HeaderBytes is the specification's limit on a version 1 header.
	maxV1HeaderBytes = 107
	// headerBufferSize fits a typical header with an MQTT CONNECT.
	headerBufferSize = 256
)

// ErrMalformedHeader replaces the errors of proxyproto, which can quote the input.
var ErrMalformedHeader = errors.New("the PROXY protocol header is malformed, incomplete or too long")

// Conn is a TCP connection from a trusted proxy. Unlike a proxyproto.Conn, it retains no buffer after the header and
// passes on a non-blocking read's error, so an idle Conn needs no goroutine.
type Conn struct {
	net.Conn
	client *net.TCPAddr // nil unless the header has a TCP source address
	unread []byte       // read together with the header
}

// WrapConn returns a *Conn if the peer of socket is in n, and otherwise socket itself. It does no I/O.
func (n Networks) WrapConn(socket net.Conn) net.Conn {
	peer, isTCP := socket.RemoteAddr().(*net.TCPAddr)
	if !isTCP || !n.contains(peer.AddrPort().Addr()) {
		return socket
	}
	return &Conn{Conn: socket}
}

// ReadHeader consumes the PROXY protocol header, if there is one, and waits for the client's first byte. A health check
// therefore gets the socket's error, such as io.EOF. Call it once, with a read deadline, before Read and RemoteAddr.
func (c *Conn) ReadHeader() error {
	reader := bufio.NewReaderSize(c.Conn, headerBufferSize)
	if _, err := reader.Peek(1); err != nil {
		return err
	}
	bufferV1Header(reader)
	header, err := proxyproto.Read(reader)
	switch {
	case errors.Is(err, net.ErrClosed):
		return err
	case errors.Is(err, proxyproto.ErrNoProxyProtocol):
	case err != nil:
		return ErrMalformedHeader
	case header.Command.IsProxy():
		c.client, _ = header.SourceAddr.(*net.TCPAddr)
	}
	if _, err := reader.Peek(1); err != nil {
		return err
	}
	c.unread, _ = reader.Peek(reader.Buffered())
	return nil
}

// bufferV1Header waits for the end of a version 1 header, which proxyproto rejects unless it is completely buffered.
func bufferV1Header(reader *bufio.Reader) {
	for {
		buffered, _ := reader.Peek(reader.Buffered())
		if buffered[0] != proxyproto.SIGV1[0] || bytes.ContainsRune(buffered, '\n') || len(buffered) >= maxV1HeaderBytes {
			return
		}
		if _, err := reader.Peek(len(buffered) + 1); err != nil {
			return
		}
	}
}

// HasSignature reports whether the first five bytes of data are those of a PROXY protocol header.
func HasSignature(data []byte) bool {
	return bytes.HasPrefix(data, proxyproto.SIGV1) || bytes.HasPrefix(data, proxyproto.SIGV2[:len(proxyproto.SIGV1)])
}

// Read implements net.Conn.
func (c *Conn) Read(buffer []byte) (int, error) {
	if c.unread == nil {
		return c.Conn.Read(buffer)
	}
	n := copy(buffer, c.unread)
	c.unread = c.unread[n:]
	if len(c.unread) == 0 {
		c.unread = nil // frees the header's buffer
	}
	return n, nil
}

// RemoteAddr returns the client's address, or the proxy's if no header has named a client.
func (c *Conn) RemoteAddr() net.Addr {
	if c.client == nil {
		return c.Conn.RemoteAddr()
	}
	return c.client
}

// CloseWrite is that of net.TCPConn.
func (c *Conn) CloseWrite() error { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }
