package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/sso"
)

const oidcSection = "oidc:\n  issuer: https://id.example.com\n  clientId: twoway\n"

func TestGroupKeysKeepTheirOrderAndText(t *testing.T) {
	const mapping = `{z.y: 007, "cn=a,dc=b": pumps, /all staff: admin}`
	expected := []sso.GroupKey{
		{Group: "z.y", KeyName: "007"}, {Group: "cn=a,dc=b", KeyName: "pumps"}, {Group: "/all staff", KeyName: "admin"},
	}
	fromFile, err := loadYAML(t, oidcSection+"  clientSecret: private\n  keys: "+mapping)
	if err != nil || !slices.Equal(fromFile.OIDC.Keys, expected) {
		t.Fatalf("the file gives %+v (%v)", fromFile, err)
	}
	description, _ := fromFile.Describe()
	reloaded, err := loadYAML(t, string(description))
	if err != nil || !slices.Equal(reloaded.OIDC.Keys, expected) || strings.Contains(string(description), "private") {
		t.Errorf("the description is %s (%v)", description, err)
	}
	fromEnvironment, _, err := Load(Sources{Environment: []string{
		"GATEWAY_OIDC_ISSUER=http://localhost:9000", "GATEWAY_OIDC_AUDIENCE=twoway", "GATEWAY_OIDC_KEYS=" + mapping,
	}})
	if err != nil || !slices.Equal(fromEnvironment.OIDC.Keys, expected) {
		t.Errorf("the environment gives %+v (%v)", fromEnvironment, err)
	}
}

func TestInvalidOIDCSettingsNameTheirLine(t *testing.T) {
	const keys = "  keys: {a: b}\n"
	for text, expected := range map[string]string{
		oidcSection:                                             ":2: oidc.issuer: single sign-on needs oidc.keys",
		oidcSection + "  keys: [a]":                             ":4: oidc.keys must be a set",
		oidcSection + "  keys:\n    a: b\n    c:":               `:6: oidc.keys: the group "c" needs`,
		oidcSection + "  keys:\n    a: b\n    a: c":             ":6: ",
		oidcSection + keys + "  claim: ''":                      ":5: oidc.claim",
		oidcSection + keys + "  ca: missing.pem":                ":5: oidc.ca",
		oidcSection + keys + "  audiences: x":                   "oidc.audience",
		"oidc:\n" + keys:                                        ":2: oidc.keys: single sign-on needs oidc.issuer",
		"oidc:\n  issuer: https://id.example.com\n" + keys:      ":2: oidc.issuer: single sign-on needs oidc.clientId",
		strings.Replace(oidcSection, "https", "http", 1) + keys: ":2: oidc.issuer: the provider's URLs must start with",
	} {
		if _, err := loadYAML(t, text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: the error is %v, expected %q", text, err, expected)
		}
	}
}
