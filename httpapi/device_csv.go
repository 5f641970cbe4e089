package httpapi

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/devicecsv"
	"github.com/twoway/twoway/internal/devices"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
)

// maxLabelColumns bounds an export, whose size is its rows times its columns.
const maxLabelColumns = 1000

// exportDevices reads the devices twice, since the header has to name every label.
func exportDevices(rc *requestContext, filter devices.Filter) error {
	release, err := rc.AcquireListSlot()
	if err != nil {
		return err
	}
	defer release()
	labels, hasDisabled, err := rc.findOptionalColumns(filter)
	if err != nil {
		return err
	}
	rc.Writer.Header().Set("Content-Disposition", `attachment; filename="devices.csv"`)
	stream := rc.StartStream(contentTypeCSV)
	writer := devicecsv.NewWriter(stream, labels, hasDisabled)
	var writeErr error
	err = rc.visitExportedDevices(filter, func(device *registry.Device) bool {
		if device.ClientID == registry.HiddenLogin {
			device.ClientID = "" // which an import reads as unchanged
		}
		writeErr = writer.Write(device)
		stream.FlushIfFull()
		return !stream.HasFailed() && writeErr == nil
	})
	err = cmp.Or(err, writeErr)
	writer.End(err)
	endExport(stream, err)
	return nil
}

func (rc *requestContext) findOptionalColumns(filter devices.Filter) (_ []string, hasDisabled bool, err error) {
	labels := map[string]string{}
	err = rc.visitExportedDevices(filter, func(device *registry.Device) bool {
		hasDisabled = hasDisabled || device.Disabled
		maps.Copy(labels, device.Labels)
		return len(labels) <= maxLabelColumns
	})
	if len(labels) > maxLabelColumns {
		return nil, false, apierror.Invalidf(
			"these devices have more than %d different label names, and each would be a column; "+
				"export fewer at once, or list them as JSON", maxLabelColumns)
	}
	return slices.Sorted(maps.Keys(labels)), hasDisabled, err
}

func (rc *requestContext) visitExportedDevices(filter devices.Filter, visit func(*registry.Device) bool) error {
	return rc.api.Devices.Each(rc.Context(), rc.Principal, filter, devices.MaxScanSize,
		func(device *registry.Device, _ transport.Problem) bool { return visit(device) })
}
