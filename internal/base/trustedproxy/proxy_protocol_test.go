package trustedproxy

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
)

// A fakeSocket is a connection from trustedPeer that reads from input.
type fakeSocket struct {
	net.Conn
	input io.Reader
}

func (s fakeSocket) Read(buffer []byte) (int, error) { return s.input.Read(buffer) }

func (fakeSocket) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(trustedPeer))
}

// readConn returns the remote address of a connection with input, and the bytes after its header.
func readConn(input io.Reader) (address, payload string, err error) {
	c := testNetworks.WrapConn(fakeSocket{input: input}).(*Conn)
	if err := c.ReadHeader(); err != nil {
		return "", "", err
	}
	data, err := io.ReadAll(iotest.OneByteReader(c))
	return c.RemoteAddr().String(), string(data), err
}

const (
	v1Header    = "PROXY TCP4 192.0.2.1 192.0.2.2 5000 1883\r\n"
	v2Signature = "\r\n\r\n\x00\r\nQUIT\n"
	v2Addresses = "\xc0\x00\x02\x01" + "\xc0\x00\x02\x02" + "\x13\x88" + "\x07\x5b" // those of v1Header
	v2Local     = v2Signature + "\x20\x00\x00\x00"
)

var validHeaders = []struct{ name, header, expectedAddress string }{
	{"none", "", trustedPeer},
	{"v1 IPv4", v1Header, "192.0.2.1:5000"},
	{"v1 IPv6", "PROXY TCP6 2001:db8::1 2001:db8::2 5000 1883\r\n", "[2001:db8::1]:5000"},
	{"v1 IPv4-mapped", "PROXY TCP6 ::ffff:192.0.2.1 ::1 5000 1883\r\n", "192.0.2.1:5000"},
	{"v1 UNKNOWN", "PROXY UNKNOWN\r\n", trustedPeer},
	{"v2", v2Signature + "\x21\x11\x00\x0c" + v2Addresses, "192.0.2.1:5000"},
	{
		"v2 with a TLV of 512 bytes",
		v2Signature + "\x21\x11\x02\x0f" + v2Addresses + "\x04\x02\x00" + strings.Repeat("\x00", 512), "192.0.2.1:5000",
	},
	{"v2 LOCAL", v2Local, trustedPeer},
	{"v2 LOCAL with addresses", v2Signature + "\x20\x11\x00\x0c" + v2Addresses, trustedPeer},
	{"v2 Unix socket", v2Signature + "\x21\x31\x00\xd8" + strings.Repeat("x", 216), trustedPeer},
}

func TestHeaderSetsAddressAndPreservesPayload(t *testing.T) {
	for _, c := range validHeaders {
		for _, expected := range []string{"\x10", strings.Repeat("\x10payload", headerBufferSize)} {
			input := c.header + expected
			for _, reader := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
				address, payload, err := readConn(reader)
				if err != nil || address != c.expectedAddress || payload != expected {
					t.Errorf("%s from a %T: read %d bytes from %q (%v), expected %d from %q",
						c.name, reader, len(payload), address, err, len(expected), c.expectedAddress)
				}
			}
		}
	}
}

func TestHeaderWithoutPayloadReturnsEOF(t *testing.T) {
	for _, c := range validHeaders {
		if _, _, err := readConn(strings.NewReader(c.header)); !errors.Is(err, io.EOF) {
			t.Errorf("%s: the error is %v, expected io.EOF", c.name, err)
		}
	}
}

func TestMalformedHeaderIsRejected(t *testing.T) {
	for _, input := range []string{
		"PROXY TCP4 text 192.0.2.2 5000 1883\r\n\x10", "PROXY TCP4 192.0.2.1", "PROXY " + strings.Repeat("x", 1000),
		v2Signature + "\x21\x11\x00\x0c\xc0", v2Signature + "\x21\x11\xff\xff" + strings.Repeat("x", 1<<16),
	} {
		if _, _, err := readConn(strings.NewReader(input)); !errors.Is(err, ErrMalformedHeader) {
			t.Errorf("%.40q: the error is %v, expected ErrMalformedHeader", input, err)
		}
	}
}

func FuzzProxyHeader(f *testing.F) {
	for _, c := range validHeaders {
		f.Add(c.header + "\x10payload")
	}
	f.Fuzz(func(t *testing.T, input string) {
		address, payload, err := readConn(strings.NewReader(input))
		splitAddress, splitPayload, splitErr := readConn(iotest.OneByteReader(strings.NewReader(input)))
		if splitAddress != address || splitPayload != payload || !errors.Is(splitErr, err) {
			t.Fatalf("single bytes gave %q, %q, %v; expected %q, %q, %v",
				splitAddress, splitPayload, splitErr, address, payload, err)
		}
		if err != nil {
			return
		}
		if _, err := netip.ParseAddrPort(address); err != nil || !strings.HasSuffix(input, payload) {
			t.Errorf("read %q from %q, expected a suffix of the input from an IP address", payload, address)
		}
	})
}
