package trustedproxy

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// WrapHandler returns a handler that sets the RemoteAddr of a trusted proxy's request to the client's IP address,
// without a port, and calls next. It returns next itself if n is empty.
func (n Networks) WrapHandler(next http.Handler) http.Handler {
	if len(n) == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if client := n.findClient(r.RemoteAddr, r.Header["X-Forwarded-For"]); client.IsValid() {
			r.RemoteAddr = client.String()
		}
		next.ServeHTTP(w, r)
	})
}

// findClient returns the rightmost address in headers that is not a trusted proxy, or else the leftmost. It stops at a
// malformed entry, since no trusted proxy wrote those to its left. The result is invalid if the client is peer.
func (n Networks) findClient(peer string, headers []string) (client netip.Addr) {
	if len(headers) == 0 || !n.contains(parseAddress(peer)) {
		return client
	}
	for _, remaining := range slices.Backward(headers) {
		for remaining != "" {
			commaIndex := strings.LastIndexByte(remaining, ',')
			entry := strings.TrimSpace(remaining[commaIndex+1:])
			remaining = remaining[:max(commaIndex, 0)]
			if entry == "" {
				continue
			}
			address := parseAddress(entry)
			if !address.IsValid() {
				return client
			}
			client = address
			if !n.contains(client) {
				return client
			}
		}
	}
	return client
}

// parseAddress parses an IP address with an optional port, which some proxies add. The result is invalid on an error.
func parseAddress(text string) netip.Addr {
	hasPort := strings.HasPrefix(text, "[") || strings.Count(text, ":") == 1
	if hasPort {
		addressAndPort, _ := netip.ParseAddrPort(text)
		return normalizeAddress(addressAndPort.Addr())
	}
	address, _ := netip.ParseAddr(text)
	return normalizeAddress(address)
}
