package trustedproxy

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

var testNetworks = Networks{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/64")}

const trustedPeer = "10.0.0.1:4000"

// resolveRemoteAddr returns the RemoteAddr that the wrapped handler receives.
func resolveRemoteAddr(peer string, headers ...string) (remoteAddr string) {
	handler := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { remoteAddr = r.RemoteAddr })
	request := &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": headers}}
	testNetworks.WrapHandler(handler).ServeHTTP(nil, request)
	return remoteAddr
}

var forwardedForCases = []struct {
	name, peer string
	headers    []string
	expected   string
}{
	{"no header", trustedPeer, nil, trustedPeer},
	{"untrusted peer", "192.0.2.9:4000", []string{"192.0.2.1"}, "192.0.2.9:4000"},
	{"link-local peer", "[fe80::1%eth0]:4000", []string{"192.0.2.1"}, "192.0.2.1"},
	{"client's own entry", trustedPeer, []string{"192.0.2.2, 192.0.2.1"}, "192.0.2.1"},
	{"two proxies", trustedPeer, []string{"192.0.2.2,192.0.2.1,\t10.0.0.2"}, "192.0.2.1"},
	{"several headers", trustedPeer, []string{"192.0.2.2", "192.0.2.1, 10.0.0.3", "10.0.0.2"}, "192.0.2.1"},
	{"empty entries", trustedPeer, []string{",192.0.2.1, ,", ""}, "192.0.2.1"},
	{"only trusted entries", trustedPeer, []string{"10.0.0.3, 10.0.0.2"}, "10.0.0.3"},
	{"IPv4 with port", trustedPeer, []string{"192.0.2.1:5000"}, "192.0.2.1"},
	{"IPv6", trustedPeer, []string{"2001:DB8::1"}, "2001:db8::1"},
	{"IPv6 with port", trustedPeer, []string{"[2001:db8::1]:5000"}, "2001:db8::1"},
	{"IPv4-mapped", trustedPeer, []string{"::ffff:192.0.2.1, ::ffff:10.0.0.2"}, "192.0.2.1"},
	{"zone", trustedPeer, []string{"2001:db8::1%text"}, "2001:db8::1"},
	{"malformed last entry", trustedPeer, []string{"192.0.2.1, unknown"}, trustedPeer},
	{"malformed inner entry", trustedPeer, []string{"192.0.2.1", "unknown, 10.0.0.2"}, "10.0.0.2"},
	{"malformed first entry", trustedPeer, []string{"unknown, 192.0.2.1"}, "192.0.2.1"},
}

func TestForwardedForSelectsRightmostUntrustedAddress(t *testing.T) {
	for _, c := range forwardedForCases {
		if actual := resolveRemoteAddr(c.peer, c.headers...); actual != c.expected {
			t.Errorf("%s: RemoteAddr is %q, expected %q", c.name, actual, c.expected)
		}
	}
}

func FuzzForwardedFor(f *testing.F) {
	for _, c := range forwardedForCases {
		f.Add(strings.Join(c.headers, ","))
	}
	f.Fuzz(func(t *testing.T, header string) {
		actual := resolveRemoteAddr(trustedPeer, header)
		if address, err := netip.ParseAddr(actual); actual != trustedPeer && (err != nil || address.Zone() != "") {
			t.Errorf("RemoteAddr is %q, expected the peer or an IP address without a zone", actual)
		}
		if actual := resolveRemoteAddr(trustedPeer, header+",192.0.2.1"); actual != "192.0.2.1" {
			t.Errorf("RemoteAddr is %q, expected the address that the proxy appended", actual)
		}
	})
}
