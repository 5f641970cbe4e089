package registry

import (
	"context"
	"errors"
	"fmt"
)

// A CreationPolicy restricts a DeviceChange whose author is not an admin. Such a change only creates a device, affects
// no other device, and its errors name no other device.
type CreationPolicy struct {
	// CheckDevice authorizes the new device, whose fields are valid. It runs in the transaction, and must do no I/O.
	CheckDevice func(*Device) error
	// RejectsDeletedID rejects the id of a device that has been deleted.
	RejectsDeletedID bool
}

// IDUsage reports how the registry already uses the id and the name of a new device.
type IDUsage struct {
	IsDeleted     bool // a device with the id has been deleted
	IsIDTaken     bool // the id is the name of another device
	IsNameTaken   bool // the name is the name or id of another device
	HasSubDevices bool // a device has the id as its via
}

// IDUsageReader reads the IDUsage among the committed devices.
type IDUsageReader interface {
	GetIDUsage(ctx context.Context, id, name string) (IDUsage, error)
}

// ErrDeviceExists is in the chain of the error for a change with a CreationPolicy whose id is registered.
var ErrDeviceExists = errors.New("a device with this id exists, and only an admin key may change it")

// ErrDeletedID rejects the id of a deleted device.
var ErrDeletedID = NewPolicyError("id",
	"a device with this id was deleted, which revokes its certificate; only an admin key may create it again")

// NewPolicyError returns the error of CreationPolicy.CheckDevice for field. Its code is apierror.Forbidden.
func NewPolicyError(field, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &fieldError{field: field, reason: cause.Error(), policyCause: cause}
}

// NewFieldError returns the error of CreationPolicy.CheckDevice for a field whose value is invalid for any key.
func NewFieldError(field string, cause error) error { return wrapFieldError(field, cause) }

// CreateWithPolicy adds the device of a change that has a CreationPolicy, and returns its token if one was generated.
func (d *Devices) CreateWithPolicy(ctx context.Context, change DeviceChange) (token string, err error) {
	result, err := d.runSingleTransaction(ctx, func(tx *deviceTx) error { return tx.saveDevice(&change) })
	return result.Tokens[change.ID], err
}

// CheckCreation validates a change that has a CreationPolicy, without the registry's write lock. Only saving the change
// detects that its id, token or topics are in use.
func (d *Devices) CheckCreation(ctx context.Context, change DeviceChange) error {
	if err := CheckID(change.ID); err != nil {
		return wrapFieldError("id", err)
	}
	device, _, err := change.applyTo(nil)
	if err != nil {
		return err
	}
	return change.Policy.checkCreation(ctx, d.store, device, false)
}

// checkCreation accepts every device if p is nil. It authorizes device before it reveals anything that is stored.
func (p *CreationPolicy) checkCreation(ctx context.Context, reader IDUsageReader, device *Device, exists bool) error {
	if p == nil {
		return nil
	}
	if err := p.CheckDevice(device); err != nil {
		return err
	}
	if exists {
		return NewPolicyError("id", "%w", ErrDeviceExists)
	}
	usage, err := reader.GetIDUsage(ctx, device.ID, device.Name)
	switch {
	case err != nil:
		return err
	case usage.IsDeleted && p.RejectsDeletedID:
		return ErrDeletedID
	case usage.IsIDTaken: // ThingsBoard's routes find a device by its name or id
		return NewPolicyError("id", "the id is the name of another device")
	case usage.IsNameTaken:
		return NewPolicyError("name", "the name is the name or id of another device")
	case usage.HasSubDevices && device.Gateway:
		return NewPolicyError("gateway", "other devices have this id as their via, so only an admin key may create it")
	}
	return nil
}

// redactConflict replaces a fieldError, which may name another device, unless p is nil.
func (p *CreationPolicy) redactConflict(err error) error {
	conflict, isConflict := errors.AsType[*fieldError](err)
	switch {
	case p == nil || !isConflict:
		return err
	case conflict.field == "token" || conflict.field == "uuid":
		return NewPolicyError(conflict.field, "the %s belongs to another device", conflict.field)
	}
	return NewPolicyError(conflict.field, "its topics overlap those of another device")
}
