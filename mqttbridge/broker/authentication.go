package broker

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

var errBadCredentials = NewReasonError(packets.ErrBadUsernameOrPassword, "the credentials match no device or API key")

// maxConcurrentLogins bounds the logins that are in a query. The others wait in a way that an eviction can interrupt.
const maxConcurrentLogins = 64

// A pendingSocket is a connection that Broker.Preauth counts as unauthenticated.
type pendingSocket struct {
	net.Conn
	evicted  chan struct{}
	deviceID string // set once the client has authenticated as a device
}

// Close is called once, by Broker.Preauth.
func (s *pendingSocket) Close() error {
	close(s.evicted)
	return s.Conn.Close()
}

// authenticateClient returns the client's API key or its device. An API key needs no query, and does not wait for one.
func (c *conn) authenticateClient(params *packets.ConnectParams, pending *pendingSocket) (identity, error) {
	b := c.broker
	certificateName := c.certificateName()
	if key := b.findKey(params); key != nil && certificateName == "" {
		return identity{key: key}, nil
	}
	select {
	case b.loginSlots <- struct{}{}:
		defer func() { <-b.loginSlots }()
		return b.identifyClient(params, certificateName)
	case <-pending.evicted:
		return identity{}, net.ErrClosed
	case <-time.After(b.ConnectTimeout - time.Since(c.connectedAt)):
		return identity{}, NewReasonError(packets.ErrServerUnavailable,
			"the login waited for the database for %v (mqtt.connectTimeout)", b.ConnectTimeout)
	}
}

// identifyClient returns the client's API key or its device. If certificateName is a device's id, the client is
// that device, unless params hold the valid credentials of another principal.
func (b *Broker) identifyClient(params *packets.ConnectParams, certificateName string) (identity, error) {
	client, credentialsErr := b.verifyCredentials(params, certificateName)
	if certificateName == "" || (credentialsErr != nil && !errors.Is(credentialsErr, errBadCredentials)) {
		return client, credentialsErr
	}
	certificateDevice, err := b.Bridge.Devices.FindByCertificateName(context.Background(), certificateName)
	switch {
	case err != nil:
		return identity{}, NewReasonError(packets.ErrServerUnavailable, "%v", err)
	case certificateDevice == nil && credentialsErr != nil:
		return identity{}, unknownCertificateError{NewReasonError(packets.ErrNotAuthorized,
			"no device has the id %.128q, the Common Name of the client certificate, or it has been deleted", certificateName)}
	case certificateDevice == nil:
		return client, nil
	case client.key != nil || (client.Device != nil && client.Device.ID != certificateDevice.ID):
		return identity{}, NewReasonError(packets.ErrNotAuthorized,
			"the client has two identities: its certificate is that of device %q, but its credentials are different",
			certificateDevice.ID)
	default:
		return identity{Device: certificateDevice}, nil
	}
}

// findKey returns the API key that params authenticate, or nil.
func (b *Broker) findKey(params *packets.ConnectParams) *auth.Key {
	switch {
	case len(params.Password) > 0:
		return b.Keys.FindBySecret(string(params.Password))
	case len(params.Username) == 0:
		return b.Anonymous
	}
	return nil
}

// verifyCredentials accepts a device's token although a LoginHandler has rejected it, since a token may be any text.
func (b *Broker) verifyCredentials(params *packets.ConnectParams, certificateName string) (identity, error) {
	if key := b.findKey(params); key != nil {
		return identity{key: key}, nil
	}
	credentials := registry.Credentials{
		Username: string(params.Username), Password: string(params.Password), ClientID: params.ClientIdentifier,
	}
	login, rejection := b.runLoginHandlers(credentials, certificateName)
	if login != nil {
		return identity{Login: *login}, nil
	}
	device, err := b.Bridge.Devices.Authenticate(credentials)
	switch {
	case err != nil:
		return identity{}, NewReasonError(packets.ErrServerUnavailable, "%v", err)
	case device == nil:
		return identity{}, cmp.Or(rejection, errBadCredentials)
	}
	return identity{Device: device}, nil
}
