package httpapi

import (
	"bytes"
	"errors"
	"iter"
	"mime"
	"net/http"
	"regexp"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/devicecsv"
	"github.com/twoway/twoway/internal/hubexport"
	"github.com/twoway/twoway/internal/registry"
)

// A deviceFile is a body whose syntax has been checked. Its changes are decoded again for each iteration, since they
// would take many times the memory of the body.
type deviceFile struct {
	changes          iter.Seq2[registry.DeviceChange, error]
	idColumn         string
	ignoredColumns   []string
	warnings         []string
	addErrorPosition func(error) error
}

func handleSaveDevices(rc *requestContext) error {
	options, err := rc.parseImportOptions()
	if err != nil {
		return err
	}
	body, err := rc.ReadBody(rc.Sizes.Import, "sizes.import")
	if err != nil {
		return err
	}
	defer body.Release()
	file, err := rc.decodeDeviceFile(body.Bytes)
	if err != nil {
		return err
	}
	saved, err := rc.api.Devices.Import(rc.Context(), rc.Principal, options.applyTo(file.changes), options.isDryRun)
	if err != nil {
		return file.addErrorPosition(err)
	}
	result := newImportResultJSON(&saved, &file, options.isDryRun)
	return rc.WriteEncodedJSON(http.StatusOK, httpio.MarshalLargeLine(result, measureTokensJSON(saved.Tokens)))
}

// measureTokensJSON returns the bytes that tokens need in JSON, without escapes.
func measureTokensJSON(tokens map[string]string) (size int) {
	for id, token := range tokens {
		size += len(id) + len(token) + len(`"":"",`)
	}
	return size
}

// jsonObjectStart matches a line that CSV cannot start with, because of the quote inside a cell.
var jsonObjectStart = regexp.MustCompile(`(?m)^(\[\s*)?\{\s*"`)

// sniffLength is how many bytes of a body are searched for jsonObjectStart.
const sniffLength = 4 << 10

// decodeDeviceFile detects JSON or CSV from the body, because curl's default Content-Type is that of a form. text/csv
// only decides for a body that could be either.
func (rc *requestContext) decodeDeviceFile(body []byte) (deviceFile, error) {
	mediaType, _, _ := mime.ParseMediaType(rc.Request.Header.Get("Content-Type"))
	if mediaType == "multipart/form-data" {
		return deviceFile{}, apierror.Invalidf(
			"the body is a form upload; send the file itself, as with curl --data-binary @devices.csv")
	}
	text, err := devicecsv.DecodeText(body)
	if err != nil {
		return deviceFile{}, err
	}
	if hubexport.IsExport(text, rc.Sizes.Nesting) {
		return decodeHubExport(text, rc.Sizes.Nesting)
	}
	start := bytes.TrimLeft(text, " \t\r\n")
	mayBeJSON := len(start) == 0 || start[0] == '{' || start[0] == '['
	if mayBeJSON && mediaType != "text/csv" {
		return decodeJSONDevices(text, rc.Sizes.Nesting)
	}
	table, err := devicecsv.Read(body)
	if err != nil && jsonObjectStart.Match(start[:min(len(start), sniffLength)]) {
		return decodeJSONDevices(text, rc.Sizes.Nesting) // which also names a comment above the JSON as the cause
	}
	if err != nil {
		return deviceFile{}, err
	}
	return deviceFile{
		changes: table.Changes, idColumn: table.GetIDColumn(), ignoredColumns: table.IgnoredColumns,
		addErrorPosition: table.AddErrorPosition,
	}, nil
}

func decodeHubExport(text []byte, maxNesting int) (deviceFile, error) {
	export, err := hubexport.Read(text, maxNesting)
	if err != nil {
		return deviceFile{}, err
	}
	return deviceFile{changes: export.Changes, warnings: export.Warnings, addErrorPosition: export.AddErrorPosition}, nil
}

var errIterationStopped = errors.New("the iteration was stopped")

func decodeJSONDevices(body []byte, maxNesting int) (deviceFile, error) {
	changes := func(yield func(registry.DeviceChange, error) bool) {
		err := visitJSONDevices(body, maxNesting, func(change registry.DeviceChange) bool { return yield(change, nil) })
		if err != nil && !errors.Is(err, errIterationStopped) {
			yield(registry.DeviceChange{}, err)
		}
	}
	err := visitJSONDevices(body, maxNesting, func(registry.DeviceChange) bool { return true })
	return deviceFile{changes: changes, addErrorPosition: func(err error) error { return err }}, err
}

// visitJSONDevices decodes an array of objects, or one or more objects in sequence, as in JSON Lines.
func visitJSONDevices(body []byte, maxNesting int, visit func(registry.DeviceChange) bool) error {
	deviceCount := 0
	err := jsondecode.Read(body, maxNesting, func(r *jsondecode.Reader) error {
		readDevice := func() error {
			deviceCount++
			change, err := readDeviceChange(r, deviceCount)
			if err == nil && !visit(change) {
				return errIterationStopped
			}
			return err
		}
		isArray := bytes.HasPrefix(bytes.TrimLeft(body, " \t\r\n"), []byte("["))
		err := r.ReadOneOrMany(readDevice)
		for err == nil && !isArray && r.More() {
			err = readDevice()
		}
		return err
	})
	if err == nil && deviceCount == 0 {
		return apierror.Invalidf("the array holds no devices")
	}
	return err
}

func readDeviceChange(r *jsondecode.Reader, deviceNumber int) (registry.DeviceChange, error) {
	var device deviceFields
	err := r.ReadObject(deviceFieldNames, device.setField)
	if err == nil && device.ID == "" {
		err = apierror.Invalidf("id is required")
	}
	if err != nil {
		err = apierror.Errorf(apierror.AsError(err).Code, "device %d: %v; nothing was changed", deviceNumber, err)
	}
	return device.DeviceChange, err
}
