package endpoint

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const credentialMask = "xxxxx"

// The addresses outside the link-local ranges at which AWS and Alibaba Cloud serve an instance's credentials.
var metadataAddresses = []netip.Addr{netip.MustParseAddr("fd00:ec2::254"), netip.MustParseAddr("100.100.100.200")}

// The IPv6 ranges that embed an IPv4 address, each with the byte offset of that address.
var ipv4Embeddings = map[netip.Prefix]int{
	netip.MustParsePrefix("::ffff:0:0/96"):   12, // mapped
	netip.MustParsePrefix("::ffff:0:0:0/96"): 12, // translated
	netip.MustParsePrefix("::/96"):           12, // compatible
	netip.MustParsePrefix("64:ff9b::/96"):    12, // NAT64
	netip.MustParsePrefix("64:ff9b:1::/48"):  12, // local NAT64
	netip.MustParsePrefix("2002::/16"):       2,  // 6to4
}

// checkAddress rejects the addresses at which a cloud's metadata service may respond.
func checkAddress(address netip.Addr) error {
	effective := extractIPv4(address.WithZone(""))
	switch {
	case effective.IsLinkLocalUnicast() || effective.IsLinkLocalMulticast():
		return fmt.Errorf("%s is a link-local address, which is not allowed", address)
	case slices.Contains(metadataAddresses, effective):
		return fmt.Errorf("%s is the address of a cloud metadata service, which is not allowed", address)
	}
	return nil
}

// extractIPv4 returns the IPv4 address that address embeds, or else address.
func extractIPv4(address netip.Addr) netip.Addr {
	for prefix, offset := range ipv4Embeddings {
		if prefix.Contains(address) {
			return netip.AddrFrom4([4]byte(address.AsSlice()[offset:]))
		}
	}
	return address
}

// numericHost matches a host such as 2130706433 or 0x7f.1, which some resolvers read as an IPv4 address.
var numericHost = regexp.MustCompile(`(?i)(^|\.)([0-9]+|0x[0-9a-f]*)\.?$`)

func checkHost(host string) error {
	if mapped, err := idna.Lookup.ToASCII(host); err == nil {
		host = mapped // as net/http does, which turns full-width digits into an address
	}
	address, err := netip.ParseAddr(host)
	switch {
	case err == nil:
		return checkAddress(address)
	case numericHost.MatchString(host):
		return errors.New("an IPv4 address must be four decimal numbers, such as 192.0.2.1")
	}
	return nil
}

// parseURL validates an endpoint's URL without resolving it. Its errors never quote text, which may hold a password.
func parseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Hostname() == "":
		return nil, errors.New("url must be an http or https URL, such as https://example.com/hook")
	case !utf8.ValidString(text) || strings.ContainsFunc(text, isInvalidInURL):
		return nil, errors.New("url must not contain white space, control characters or #; percent-encode them")
	case parsed.Port() != "" && !isValidPort(parsed.Port()):
		return nil, errors.New("url must have a port from 1 to 65535")
	}
	if err := checkHost(parsed.Hostname()); err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	return parsed, nil
}

func isInvalidInURL(r rune) bool { return r == '#' || unicode.IsSpace(r) || !unicode.IsGraphic(r) }

func isValidPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port > 0
}

// maskCredentials masks the user name of a valid URL as well as its password, because either may be a token.
func maskCredentials(text string) string {
	parsed, err := url.Parse(text)
	if err != nil || parsed.User == nil {
		return text
	}
	parsed.User = url.User(credentialMask)
	return parsed.String()
}

// Origin returns the scheme, host and port of the endpoint's URL, which are safe to log.
func (e *Endpoint) Origin() string {
	parsed, err := url.Parse(e.URL)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}
