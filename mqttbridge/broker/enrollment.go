package broker

import (
	"bufio"
	"context"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

// CertificateEnroller registers devices by their client certificates.
type CertificateEnroller interface {
	// EnrollCertificate returns the device whose id is the Common Name of a verified certificate, and creates it if
	// necessary. address is the client's.
	EnrollCertificate(ctx context.Context, certificate *x509.Certificate, address string) (*registry.Device, error)
}

// An unknownCertificateError rejects a client whose certificate and credentials both identify no principal.
type unknownCertificateError struct{ *ReasonError }

func (e unknownCertificateError) Unwrap() error { return e.ReasonError }

// enrollClient handles a client whose authentication has failed with authErr. It returns the device that it has
// registered, net.ErrClosed after it has served a BootstrapAPI, or the rejection.
func (c *conn) enrollClient(
	connect *packets.Packet, reader *bufio.Reader, pending *pendingSocket, authErr error,
) (*registry.Device, error) {
	b := c.broker
	_, hasUnknownCertificate := errors.AsType[unknownCertificateError](authErr)
	if !hasUnknownCertificate && !errors.Is(authErr, errBadCredentials) {
		return nil, authErr
	}
	if api := b.findBootstrapAPI(&connect.Connect); api != nil {
		c.serveBootstrap(api, connect, reader, pending)
		return nil, net.ErrClosed
	}
	if !hasUnknownCertificate || b.Enroller == nil {
		return nil, authErr
	}
	ctx, cancel := pending.newContext(c.connectedAt.Add(b.ConnectTimeout))
	defer cancel()
	device, err := b.Enroller.EnrollCertificate(ctx, c.certificate(), c.remoteAddress())
	if err == nil {
		return device, nil
	}
	code := packets.ErrNotAuthorized
	if cause := apierror.AsError(err).Code; cause == apierror.RateLimited || cause == apierror.Unavailable {
		code = packets.ErrServerUnavailable // firmware retries after this code
	}
	return nil, NewReasonError(code,
		"cannot register %.128q, the Common Name of the client certificate: %v", c.certificateName(), err)
}

// newContext returns a context that ends at deadline, or when s is evicted.
func (s *pendingSocket) newContext(deadline time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	go func() {
		select {
		case <-s.evicted:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
