package setting

import (
	"errors"
	"net/netip"
	"strings"
)

// appendNetworks appends the comma-separated CIDRs and IP addresses in text to target, or on an error none of them.
func appendNetworks(target *[]netip.Prefix, text string) error {
	var networks []netip.Prefix
	for entry := range strings.SplitSeq(text, ",") {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		network, err := netip.ParsePrefix(entry)
		if address, addressErr := netip.ParseAddr(entry); addressErr == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return errors.New("is not a CIDR or an IP address, such as 10.0.0.0/24 or 10.0.0.5")
		}
		if network.Addr().Is4In6() {
			return errors.New("is an IPv4-mapped IPv6 address; write it as IPv4")
		}
		networks = append(networks, network.Masked())
	}
	*target = append(*target, networks...)
	return nil
}
