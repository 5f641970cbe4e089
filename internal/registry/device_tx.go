package registry

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strings"

	"github.com/twoway/twoway/internal/base/apierror"
)

// A deviceTx collects the device changes of one transaction.
type deviceTx struct {
	*saveState
	devices   *Devices
	ctx       context.Context
	writer    Writer
	isStaging bool     // the changes to devices are part of an import, and take effect with it
	changes   []Change // those that take effect with this transaction
}

var errDryRun = errors.New("dry run")

func (d *Devices) saveDirectly(ctx context.Context, changes []DeviceChange, dryRun bool) (SaveResult, error) {
	return d.runSingleTransaction(ctx, func(tx *deviceTx) error {
		err := tx.saveDevices(changes)
		if err == nil && dryRun {
			return errDryRun
		}
		return err
	})
}

// Create adds a device, and fails if there is one with its id.
func (d *Devices) Create(ctx context.Context, change DeviceChange) error {
	_, err := d.runSingleTransaction(ctx, func(tx *deviceTx) error {
		err := tx.saveDevice(&change)
		if err != nil || tx.summary.Created > 0 {
			return err
		}
		return apierror.Invalidf("a device with the id %q exists", change.ID)
	})
	return err
}

// Update changes a device that exists, and returns its token if one was generated.
func (d *Devices) Update(ctx context.Context, change DeviceChange) (token string, err error) {
	result, err := d.runSingleTransaction(ctx, func(tx *deviceTx) error {
		stored, err := tx.getDevice(change.ID)
		if err != nil {
			return err
		}
		if err := change.checkRevision(stored); err != nil {
			return err
		}
		return tx.saveDevice(&change)
	})
	return result.Tokens[change.ID], err
}

// Delete removes a device.
func (d *Devices) Delete(ctx context.Context, id string) error {
	_, err := d.runSingleTransaction(ctx, func(tx *deviceTx) error {
		stored, err := tx.getDevice(id)
		if err != nil {
			return err
		}
		return tx.replaceDevice(stored, nil)
	})
	return err
}

func (d *Devices) runSingleTransaction(ctx context.Context, change func(*deviceTx) error) (SaveResult, error) {
	var state *saveState
	err := d.runTransaction(ctx, nil, func(tx *deviceTx) error {
		state = d.newSaveState()
		tx.saveState = state
		return change(tx)
	})
	isDryRun := errors.Is(err, errDryRun)
	if err != nil && !isDryRun {
		return SaveResult{}, err
	}
	return state.buildResult(isDryRun), nil
}

// runTransaction runs change again after each errReplayPending.
func (d *Devices) runTransaction(ctx context.Context, state *saveState, change func(*deviceTx) error) error {
	for {
		tx := &deviceTx{saveState: state, devices: d}
		err := d.runner.run(ctx, func(ctx context.Context, writer Writer) (err error) {
			tx.ctx = ctx
			tx.writer = writer
			if err := change(tx); err != nil {
				return err
			}
			tx.changes, err = d.prependImportedChanges(ctx, writer, tx.changes)
			return err
		}, func() { d.applyChanges(tx.changes, true) })
		if !errors.Is(err, errReplayPending) {
			return err
		}
		if err := d.waitForReplay(ctx); err != nil {
			return err
		}
	}
}

func (tx *deviceTx) getDevice(id string) (*Device, error) {
	device, err := tx.writer.Device(tx.ctx, id)
	if device == nil && err == nil {
		return nil, NewUnknownDeviceError(id)
	}
	return device, err
}

func (tx *deviceTx) saveDevices(changes []DeviceChange) error {
	if err := tx.writer.Prefetch(tx.ctx, changes); err != nil {
		return err
	}
	for i := range changes {
		change := &changes[i]
		index := len(tx.seenIDs)
		isFirst := tx.markSeen(change.ID)
		if !isFirst {
			return &ChangeError{
				Index: index, ID: change.ID, Field: "id", ConflictingID: change.ID,
				Reason: "the same id was given earlier",
			}
		}
		change.ID = strings.Clone(change.ID) // it may outlive the rest of its row
		if err := tx.saveDevice(change); err != nil {
			return toChangeError(err, index, change.ID)
		}
	}
	return nil
}

func (tx *deviceTx) saveDevice(change *DeviceChange) error {
	if err := CheckID(change.ID); err != nil {
		return wrapFieldError("id", err)
	}
	stored, err := tx.writer.Device(tx.ctx, change.ID)
	if err != nil {
		return err
	}
	device, token, err := change.applyTo(stored)
	if err != nil {
		return err
	}
	if err := change.Policy.checkCreation(tx.ctx, tx.writer, device, stored != nil); err != nil {
		return err
	}
	device.SASKeys, err = tx.encryptSASKeys(change, device.SASKeys)
	if err != nil {
		return err
	}
	action := tx.summary.addDevice(stored, device)
	if err := change.checkCreateOnly(action, token); err != nil {
		return err
	}
	if token != "" {
		tx.addGeneratedToken(device.ID, token)
	}
	if tx.isStaging && reflect.DeepEqual(stored, device) {
		return nil
	}
	isTokenRandom := token != "" && change.TokenSeed == ""
	isTokenSupplied := !isTokenRandom && (stored == nil || stored.TokenHash != device.TokenHash)
	if err := cmp.Or(tx.claimTopics(stored, device), tx.checkUnique(change, device, isTokenSupplied)); err != nil {
		return change.Policy.redactConflict(err)
	}
	return tx.replaceDevice(stored, device)
}

// claimTopics checks and claims the topics of device, unless stored has the same. So a change of credentials does not
// wait for the replay of an import.
func (tx *deviceTx) claimTopics(stored, device *Device) error {
	d := tx.devices
	switch {
	case stored != nil && hasSameTopics(stored, device):
		return nil
	case d.replays.isPending():
		return errReplayPending
	}
	d.mu.RLock()
	if stored != nil {
		tx.prefixes.release(stored, d.profiles)
	}
	err := tx.prefixes.claim(device, d.profiles)
	d.mu.RUnlock()
	if err != nil {
		return wrapFieldError(tx.selectTopicErrorField(device), err)
	}
	return tx.checkDefaultPrefixes(device)
}

func (tx *deviceTx) replaceDevice(before, after *Device) error {
	if !tx.isStaging {
		tx.changes = append(tx.changes, Change{Kind: KindDevice, Before: before, After: after})
	}
	return tx.writer.ReplaceDevice(tx.ctx, before, after)
}

// checkUnique skips the lookup of a token or UUID that is random or unchanged.
func (tx *deviceTx) checkUnique(change *DeviceChange, device *Device, isTokenSupplied bool) error {
	if isTokenSupplied {
		other, err := tx.writer.DeviceByToken(tx.ctx, device.TokenHash)
		if err := checkConflict("token", "token", device, other, err); err != nil {
			return err
		}
	}
	if change.UUID == nil || *change.UUID == "" {
		return nil
	}
	other, err := tx.writer.DeviceByUUID(tx.ctx, device.UUID)
	return checkConflict("uuid", "uuid", device, other, err)
}

// checkDefaultPrefixes rejects a prefix under devices/{id of another device}, which prefixIndex omits.
func (tx *deviceTx) checkDefaultPrefixes(device *Device) error {
	prefixes, _ := listCustomPrefixes(device, tx.devices.profiles)
	for _, prefix := range prefixes {
		if id := parseDefaultTopicOwner(prefix); id != "" {
			other, err := tx.writer.Device(tx.ctx, id)
			err = checkConflict(tx.selectTopicErrorField(device), "topic "+prefix, device, other, err)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// selectTopicErrorField returns the field to report if the topics of device are invalid.
func (tx *deviceTx) selectTopicErrorField(device *Device) string {
	if _, err := tx.devices.profiles.TopicPrefixes(device.Profile, "valid"); err != nil {
		return "profile"
	}
	if device.Topic != "" {
		return "topic"
	}
	return "id"
}
