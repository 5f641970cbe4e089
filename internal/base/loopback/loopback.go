// Package loopback recognizes the host names and addresses of this machine.
package loopback

import (
	"net/netip"
	"strings"
)

// IsHost reports whether host is localhost or a loopback address.
func IsHost(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}
