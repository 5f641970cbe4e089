package endpoint

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"net/url"
	"time"

	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/registry"
)

// definition is stored, and read by the previous release too: a field may be added, but none renamed.
type definition struct {
	URL           string    `json:"url"`
	CreatedAt     time.Time `json:"createdAt"`
	Events        []string  `json:"events,omitzero"`
	Devices       []string  `json:"devices,omitzero"`
	StartPosition int64     `json:"startPosition,omitzero"`
	Methods       []string  `json:"methods,omitzero"`
	TimeoutNanos  int64     `json:"timeoutNanos,omitzero"`
}

// credentials are stored in encrypted form.
type credentials struct {
	Secret string `json:"secret"`
	URL    string `json:"url"` // with its user name and password

	PreviousSecrets []previousSecret `json:"previousSecrets,omitzero"` // from oldest to newest
}

// target is what a Sender needs for a request.
type target struct {
	credentials
	requestURL    string // without credentials
	authorization string // empty without credentials
	signers       []signer
}

func newSecret() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

func newTarget(c credentials) (*target, error) {
	parsed, err := parseURL(c.URL)
	if err != nil {
		return nil, err
	}
	signers, err := newSigners(c)
	if err != nil {
		return nil, err
	}
	authorization := formatAuthorization(parsed.User)
	parsed.User = nil
	return &target{credentials: c, requestURL: parsed.String(), authorization: authorization, signers: signers}, nil
}

func formatAuthorization(user *url.Userinfo) string {
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

// setCredentials sets the endpoint's URL and signing secret.
func (e *Endpoint) setCredentials(box *secretbox.Box, c credentials) (err error) {
	e.target, err = newTarget(c)
	if err != nil {
		return err
	}
	plaintext, err := json.Marshal(c)
	if err != nil {
		return err
	}
	e.URL = maskCredentials(c.URL)
	e.ciphertext, err = box.Encrypt(plaintext, e.ID)
	return err
}

func encodeRow(e *Endpoint) (registry.EndpointRow, error) {
	text, err := json.Marshal(definition{
		URL: e.URL, CreatedAt: e.CreatedAt, Events: e.Events, Devices: e.Devices, StartPosition: e.StartPosition,
		Methods: e.Methods, TimeoutNanos: int64(e.Timeout),
	})
	return registry.EndpointRow{
		ID: e.ID, Kind: string(e.Kind), Name: e.Name, Definition: string(text), Ciphertext: e.ciphertext,
	}, err
}

// decodeRow reports a failure in SecretErr, so that the endpoint can still be listed and deleted.
func decodeRow(row registry.EndpointRow, box *secretbox.Box) *Endpoint {
	var d definition
	err := json.Unmarshal([]byte(row.Definition), &d)
	e := &Endpoint{
		ID: row.ID, Kind: Kind(row.Kind), Name: row.Name, URL: d.URL, CreatedAt: d.CreatedAt, Events: d.Events,
		Devices: d.Devices, StartPosition: d.StartPosition, Methods: d.Methods, Timeout: time.Duration(d.TimeoutNanos),
		ciphertext: row.Ciphertext,
	}
	if err == nil {
		e.target, err = decryptTarget(row, box)
	}
	if err != nil {
		e.SecretErr = fmt.Errorf("cannot sign requests to the %s %q: %w", e.Kind, e.Name, err)
	}
	return e
}

func decryptTarget(row registry.EndpointRow, box *secretbox.Box) (*target, error) {
	plaintext, err := box.Decrypt(row.Ciphertext, row.ID)
	if err != nil {
		return nil, err
	}
	var c credentials
	if err := json.Unmarshal(plaintext, &c); err != nil {
		return nil, err
	}
	return newTarget(c)
}
