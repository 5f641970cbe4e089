package broker

import (
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// LoginHandler implements a vendor's way for devices to log in.
type LoginHandler interface {
	// HandleLogin returns nil, nil for a client that does not use this vendor's format, or that the broker's own checks
	// are to identify. certificateName is the Common Name of the client's verified certificate, or "". A rejection is
	// logged, so it may quote no part of credentials. HandleLogin may read the database.
	HandleLogin(credentials registry.Credentials, certificateName string) (*Login, *ReasonError)
}

// Login is an authenticated device, with the terms of its connection.
type Login struct {
	Device *registry.Device
	// ExpiresAt, unless zero, is when the broker closes the connection.
	ExpiresAt time.Time
	// AcksBeforeDisconnect is set for a client that is known to accept QoS 1 on any subscription, and to execute no
	// command whose PUBACK does not precede its DISCONNECT. Its commands then use QoS 1, and those that cross its
	// DISCONNECT are reported as not sent instead of being lost.
	AcksBeforeDisconnect bool
}

// An identity is an authenticated client. Either key or Login.Device is set.
type identity struct {
	key *auth.Key
	Login
}

var errLoginExpired = NewReasonError(packets.ErrMaxConnectTime,
	"the token of the connection has expired; the device must reconnect with a new one before then")

// runLoginHandlers returns the result of the first handler that has one.
func (b *Broker) runLoginHandlers(credentials registry.Credentials, certificateName string) (*Login, *ReasonError) {
	for _, handler := range b.LoginHandlers {
		login, rejection := handler.HandleLogin(credentials, certificateName)
		if login != nil || rejection != nil {
			return login, rejection
		}
	}
	return nil, nil
}
