package sso

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/loopback"
)

// Settings are under oidc: in the config.
type Settings struct {
	Issuer          string        `json:"issuer"` // "" disables single sign-on
	ClientID        string        `json:"clientId"`
	ClientSecret    string        `json:"clientSecret"` // "" for a public client
	Audience        string        `json:"audience"`     // "" stands for ClientID
	Claim           string        `json:"claim"`
	Scope           string        `json:"scope"` // separated by spaces; see Service.listScopes
	CA              string        `json:"ca"`
	RefreshInterval time.Duration `json:"refreshInterval"`
	Keys            []GroupKey    `json:"keys"` // in the order of the config
}

// GroupKey gives the members of a group the rights of an API key.
type GroupKey struct{ Group, KeyName string }

// DefaultSettings returns the settings of an empty config.
func DefaultSettings() Settings { return Settings{Claim: "groups", RefreshInterval: 5 * time.Minute} }

// CheckIssuer validates Settings.Issuer.
func CheckIssuer(issuer string) error {
	parsed, err := url.Parse(issuer)
	if err != nil || parsed.User != nil || strings.ContainsAny(issuer, "?#") {
		return errors.New("the issuer must be a URL without a login or a query, such as https://id.example.com")
	}
	if strings.Contains(parsed.Path, "/.well-known/") {
		return errors.New("the issuer is the URL before /.well-known/, as in a token's iss claim")
	}
	return checkSecureURL(parsed)
}

// checkSecureURL rejects a URL over which signing keys or tokens could be read or replaced in transit.
func checkSecureURL(address *url.URL) error {
	host := address.Hostname()
	if host != "" && (address.Scheme == "https" || (address.Scheme == "http" && loopback.IsHost(host))) {
		return nil
	}
	return errors.New("the provider's URLs must start with https://, or with http:// on localhost")
}
