package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTrustedProxiesLoadAndRoundTrip(t *testing.T) {
	c, err := loadYAML(t, "trustedProxies: [10.1.2.3/8, 192.0.2.1, 'fd00::/8', '::1']")
	if err != nil {
		t.Fatal(err)
	}
	const expected = "[10.0.0.0/8 192.0.2.1/32 fd00::/8 ::1/128]"
	if actual := fmt.Sprint(c.TrustedProxies); actual != expected {
		t.Errorf("trustedProxies is %s, expected %s", actual, expected)
	}
	description, err := c.Describe()
	if err != nil {
		t.Fatal(err)
	}
	reloaded, err := loadYAML(t, string(description))
	if err != nil || !slices.Equal(reloaded.TrustedProxies, c.TrustedProxies) {
		t.Errorf("the description does not load the same trustedProxies (%v):\n%s", err, description)
	}
}

func TestTrustedProxiesVariableReplacesFileList(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gateway.yaml")
	if err := os.WriteFile(path, []byte("trustedProxies: [10.0.0.0/8]"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, _, err := Load(Sources{File: path, Environment: []string{"GATEWAY_TRUSTED_PROXIES=192.0.2.0/24, ::1"}})
	if err != nil {
		t.Fatal(err)
	}
	const expected = "[192.0.2.0/24 ::1/128]"
	if actual := fmt.Sprint(c.TrustedProxies); actual != expected {
		t.Errorf("trustedProxies is %s, expected %s", actual, expected)
	}
}

func TestProxySettingErrorNamesLineAndReason(t *testing.T) {
	for text, expected := range map[string]string{
		"trustedProxies: [balancer]":              `:2: trustedProxies: "balancer" is not a CIDR`,
		"trustedProxies: [10.0.0.0/33]":           `:2: trustedProxies: "10.0.0.0/33" is not a CIDR`,
		"trustedProxies: ['::ffff:10.0.0.0/104']": "write it as IPv4",
		"mqtt: {proxyProtocol: true}":             ":2: mqtt.proxyProtocol: the header is accepted only from trustedProxies",
	} {
		if _, err := loadYAML(t, "node: a\n"+text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s gave %v, expected %s", text, err, expected)
		}
	}
}
