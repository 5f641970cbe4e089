package enrollment

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/registry"
)

// EnrollCertificate implements broker.CertificateEnroller. The device's generated token is discarded.
func (s *Service) EnrollCertificate(
	ctx context.Context, certificate *x509.Certificate, address string,
) (*registry.Device, error) {
	id := certificate.Subject.CommonName
	policy := &registry.CreationPolicy{CheckDevice: s.checkUnrouted, RejectsDeletedID: true}
	a := &attempt{
		method: certificateMethod, address: address, change: registry.DeviceChange{ID: id, Policy: policy},
		details: []slog.Attr{
			audit.NewTextAttr("issuer", certificate.Issuer.String()),
			audit.NewTextAttr("serial", certificate.SerialNumber.Text(16)),
		},
	}
	_, err := s.createDevice(ctx, a)
	// After ErrDeviceExists, another connection has registered the id first, and the certificate logs in as usual.
	if err != nil && !errors.Is(err, registry.ErrDeviceExists) {
		return nil, s.rejectAttempt(a, err)
	}
	device, err := s.options.Bridge.Devices.FindByCertificateName(ctx, id)
	if device == nil && err == nil {
		return nil, s.rejectAttempt(a, registry.ErrDeletedID)
	}
	return device, err
}
