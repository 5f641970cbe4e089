package registry

import "context"

// FindByCertificateName returns the device that a client certificate with commonName logs in as, or nil.
//
// Deleting a device revokes its certificate. A gateway may register the id again as its sub-device, which must not undo
// that, so such a device has no certificate.
func (d *Devices) FindByCertificateName(ctx context.Context, commonName string) (*Device, error) {
	device, err := d.FindContext(ctx, commonName)
	if device == nil || device.Via == "" {
		return device, err
	}
	usage, err := d.store.GetIDUsage(ctx, device.ID, "")
	if err != nil || usage.IsDeleted {
		return nil, err
	}
	return device, nil
}
