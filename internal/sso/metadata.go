package sso

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
)

// asymmetricAlgorithms are the only ones that a provider's token may use.
var asymmetricAlgorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// metadata is the provider's discovery document and signing keys at one time. It is immutable.
type metadata struct {
	KeysURL    string   `json:"jwks_uri"`
	Algorithms []string `json:"id_token_signing_alg_values_supported"`
	Scopes     []string `json:"scopes_supported"`

	provider *oidc.Provider
	keys     []jose.JSONWebKey
}

func fetchMetadata(ctx context.Context, client *http.Client, issuer string) (*metadata, error) {
	provider, err := oidc.NewProvider(oidc.ClientContext(ctx, client), issuer)
	if err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	m := &metadata{provider: provider}
	if err := provider.Claims(m); err != nil {
		return nil, fmt.Errorf("discovery: %w", err)
	}
	m.Algorithms = slices.DeleteFunc(m.Algorithms, func(name string) bool {
		return !slices.Contains(asymmetricAlgorithms, jose.SignatureAlgorithm(name))
	})
	m.keys, err = fetchSigningKeys(ctx, client, m.KeysURL)
	if err != nil {
		return nil, fmt.Errorf("jwks_uri: %w", err)
	}
	return m, nil
}

// fetchSigningKeys skips the keys that it cannot use, as RFC 7517 requires.
func fetchSigningKeys(ctx context.Context, client *http.Client, keysURL string) (keys []jose.JSONWebKey, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, keysURL, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the status is %s", response.Status)
	}
	var keySet struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if err := json.UnmarshalRead(response.Body, &keySet); err != nil {
		return nil, err
	}
	for _, encoded := range keySet.Keys {
		var key jose.JSONWebKey
		err := key.UnmarshalJSON(encoded)
		if err == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// verifySignature returns the payload of token, if one of the keys has signed it. m may be nil.
func (m *metadata) verifySignature(token *jose.JSONWebSignature) (payload []byte, isValid bool) {
	if m == nil {
		return nil, false
	}
	keyID := token.Signatures[0].Header.KeyID
	for _, key := range m.keys {
		if keyID != "" && key.KeyID != keyID {
			continue
		}
		payload, err := token.Verify(key)
		if err == nil {
			return payload, true
		}
	}
	return nil, false
}

// checkAuthorizationURL rejects an endpoint to which a browser must not be sent.
func (m *metadata) checkAuthorizationURL() error {
	address, err := url.Parse(m.provider.Endpoint().AuthURL)
	if err != nil {
		return err
	}
	return checkSecureURL(address)
}
