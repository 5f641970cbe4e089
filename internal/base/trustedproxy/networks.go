// Package trustedproxy finds a client's address behind a proxy, in X-Forwarded-For or in a PROXY protocol header.
// Both are read only if the TCP peer is in trustedProxies.
package trustedproxy

import (
	"net/netip"
	"slices"
)

// Networks is the value of the setting trustedProxies.
type Networks []netip.Prefix

func (n Networks) contains(address netip.Addr) bool {
	address = normalizeAddress(address)
	return slices.ContainsFunc(n, func(network netip.Prefix) bool { return network.Contains(address) })
}

// normalizeAddress removes the IPv4 mapping and the zone, with which an address matches no prefix. A zone is also
// arbitrary text, which must not reach a log.
func normalizeAddress(address netip.Addr) netip.Addr { return address.Unmap().WithZone("") }
