package endpoint

import (
	"net"
	"net/netip"
	"strings"
	"testing"
)

// The tests in this file call only pure functions: none of these addresses is resolved or dialed.

func TestLinkLocalAndMetadataAddressesAreRejected(t *testing.T) {
	for address, isAllowed := range map[string]bool{
		"169.254.0.1": false, "169.254.255.255": false, "224.0.0.1": false,
		"fe80::1": false, "fe80::1%eth0": false, "febf::1": false, "ff02::1": false,
		"::ffff:169.254.0.1": false, "::ffff:a9fe:1": false, "::ffff:169.254.0.1%eth0": false,
		"::ffff:0:169.254.0.1": false, "::169.254.0.1": false, "64:ff9b::169.254.0.1": false,
		"64:ff9b:1::169.254.0.1": false, "2002:a9fe:1::": false,
		"fd00:ec2::254": false, "100.100.100.200": false, "::ffff:100.100.100.200": false,

		"127.0.0.1": true, "::1": true, "10.0.0.1": true, "fd00::1": true, "169.253.255.255": true, "169.255.0.0": true,
		"2001:db8::a9fe:1": true, "::ffff:192.0.2.1": true, "64:ff9b::192.0.2.1": true,
	} {
		if err := checkAddress(netip.MustParseAddr(address)); (err == nil) != isAllowed {
			t.Errorf("checkAddress(%s) returned %v", address, err)
		}
		url := "http://" + net.JoinHostPort(strings.Replace(address, "%", "%25", 1), "80") + "/hook"
		if _, err := parseURL(url); (err == nil) != isAllowed {
			t.Errorf("parseURL(%s) returned %v", url, err)
		}
	}
}

var validityByURL = map[string]bool{
	"https://example.com": true, "HTTP://localhost:8080/a%20b?c=d": true, "http://my_service/": true,
	"https://user:password@example.com/": true, "https://bücher.example/": true, "http://1.example/": true,

	"": false, "example.com/hook": false, "http:example.com": false, "http:///hook": false, "http://:80/": false,
	"file:///etc/hosts": false, "http://example.com:0/": false, "http://example.com:65536/": false,
	"http://example.com/a b": false, "http://example.com/#a": false, "http://example.com/\n": false,
	"http://user:password@example.com:port/": false, "http://user:password%@example.com/": false,
	"http://2851995649/": false, "http://0xa9fe0001/": false, "http://169.254.1/": false,
	"http://0251.0376.0.1/": false, "http://169.254.0.1./": false, "http://１６９.２５４.０.１/": false,
	"http://user:password@169.254.0.1/": false,
}

func TestURLIsValidatedWithoutQuotingItsPassword(t *testing.T) {
	for url, isValid := range validityByURL {
		_, err := parseURL(url)
		if (err == nil) != isValid {
			t.Errorf("parseURL(%q) returned %v", url, err)
		}
		if err != nil && (!strings.HasPrefix(err.Error(), "url") || strings.Contains(err.Error(), "password")) {
			t.Errorf("parseURL(%q) returned %q, expected the field's name and no password", url, err)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for url := range validityByURL {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseURL(text)
		if err != nil {
			return
		}
		masked, err := parseURL(maskCredentials(text))
		if err != nil || masked.Host != parsed.Host || (parsed.User != nil && masked.User.String() != credentialMask) {
			t.Errorf("%q is masked as %q (%v)", text, maskCredentials(text), err)
		}
	})
}
