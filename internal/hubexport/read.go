// Package hubexport reads the devices.txt that an Azure IoT Hub exports, which has one JSON object for each device or
// module.
package hubexport

import (
	"bytes"
	"errors"
	"strings"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/registry"
)

// Import is a file of device changes. It holds the text, and decodes the changes again for each iteration.
type Import struct {
	// Warnings describe everything in the file that the changes lack, apart from the hub's own bookkeeping.
	Warnings []string

	text       []byte
	maxNesting int
}

var errIterationStopped = errors.New("the iteration was stopped")

// IsExport reports whether the first JSON object of text has a member that only a hub's export has.
func IsExport(text []byte, maxNesting int) (isExport bool) {
	inspectMember := func(name string, value jsondecode.Value) error {
		switch strings.ToLower(name) {
		case "authentication", "etag", "moduleid":
			isExport = true
		case "status":
			_, err := decodeIsDisabled(value)
			isExport = isExport || (err == nil && !value.IsNull())
		}
		return nil
	}
	_ = jsondecode.Read(text, maxNesting, func(r *jsondecode.Reader) error { // the import reports a syntax error
		return r.ReadOneOrMany(func() error {
			_ = r.ReadObject(nil, inspectMember)
			return errIterationStopped
		})
	})
	return isExport
}

// Read checks the syntax of a whole file, which is in UTF-8. Its errors name the line.
func Read(text []byte, maxNesting int) (*Import, error) {
	in := &Import{text: text, maxNesting: maxNesting}
	var warnings warningSet
	deviceCount := 0
	err := in.visitDevices(&warnings, func(registry.DeviceChange, int) bool {
		deviceCount++
		return true
	})
	if err != nil {
		return nil, err
	}
	if deviceCount == 0 {
		return nil, apierror.Invalidf("the file holds only modules, which the gateway does not have; nothing was changed")
	}
	in.Warnings = warnings.formatWarnings()
	return in, nil
}

// Changes is an iterator over the file's changes.
func (in *Import) Changes(yield func(registry.DeviceChange, error) bool) {
	err := in.visitDevices(nil, func(change registry.DeviceChange, _ int) bool { return yield(change, nil) })
	if err != nil && !errors.Is(err, errIterationStopped) {
		yield(registry.DeviceChange{}, err)
	}
}

// AddErrorPosition adds the line to a *registry.ChangeError. Other errors are returned unchanged.
func (in *Import) AddErrorPosition(err error) error {
	changeErr, ok := errors.AsType[*registry.ChangeError](err)
	if !ok {
		return err
	}
	index, invalidOffset := 0, 0
	_ = in.visitDevices(nil, func(_ registry.DeviceChange, offset int) bool {
		invalidOffset = offset
		index++
		return index <= changeErr.Index
	})
	return apierror.Errorf(changeErr.Code(), "line %d, device %.128q: %s; nothing was changed",
		in.findLine(invalidOffset), changeErr.ID, changeErr.Reason)
}

func (in *Import) findLine(offset int) int { return 1 + bytes.Count(in.text[:offset], []byte{'\n'}) }

// visitDevices passes visit the change and the offset of each device, until it returns false. warnings may be nil.
func (in *Import) visitDevices(warnings *warningSet, visit func(change registry.DeviceChange, offset int) bool) error {
	return jsondecode.Read(in.text, in.maxNesting, func(r *jsondecode.Reader) (err error) {
		readIdentity := func() error {
			offset := r.Offset()
			change, isDevice, err := decodeIdentity(r, warnings)
			_, hasPosition := errors.AsType[jsondecode.PositionError](err)
			switch {
			case hasPosition:
				return apierror.Errorf(apierror.AsError(err).Code, "%v; nothing was changed", err)
			case err != nil:
				return apierror.Errorf(apierror.AsError(err).Code, "line %d: %v; nothing was changed", in.findLine(offset), err)
			case isDevice && !visit(change, offset):
				return errIterationStopped
			}
			return nil
		}
		for err == nil && r.More() {
			err = r.ReadOneOrMany(readIdentity)
		}
		return err
	})
}
