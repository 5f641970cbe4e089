package transport

import "github.com/twoway/twoway/internal/base/apierror"

// RetryAdvice ends the error for a device that is expected to reconnect.
const RetryAdvice = "retry when it is back, or set waitForDevice"

// explainOffline returns the error for a device without a link. offlineErr is the transports' reason, or nil if they
// have no record of the device.
func (m *Multiplexer) explainOffline(id string, offlineErr error) error {
	if device, _ := m.Devices.Peek(id); device != nil && device.Disabled {
		return NewDisabledError(id)
	}
	if offlineErr == nil {
		return NewNeverConnectedError(id)
	}
	return offlineErr
}

// NewNeverConnectedError is the error for a device that no transport has a record of.
func NewNeverConnectedError(device string) error {
	return apierror.Errorf(apierror.DeviceOffline, "device %q has never connected; check its broker address and token",
		device)
}

// NewDisabledError is the error for a call to a disabled device.
func NewDisabledError(device string) error {
	return apierror.Errorf(apierror.DeviceOffline, "device %q is disabled; an admin can enable it", device)
}
