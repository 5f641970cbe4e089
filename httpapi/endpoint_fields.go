package httpapi

import (
	"slices"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/endpoint"
)

var (
	endpointFieldNames = map[endpoint.Kind][]string{
		endpoint.Webhook: {"name", "url", "events", "devices"},
		endpoint.Handler: {"name", "url", "methods", "timeout"},
	}
	testCallFieldNames = map[endpoint.Kind][]string{
		endpoint.Webhook: {},
		endpoint.Handler: {"device", "method", "params"},
	}
)

// endpointFields decodes the fields of a body into Change. null restores a field's default.
type endpointFields struct {
	name string
	endpoint.Change
}

func (f *endpointFields) setField(name string, value jsondecode.Value) (err error) {
	switch name {
	case "name":
		f.name, err = value.AsString()
	case "url":
		f.URL, err = toPointer(value.AsString())
	case "events":
		f.Events, err = toPointer(value.AsStrings())
	case "devices":
		f.Devices, err = toPointer(value.AsStrings())
	case "methods":
		f.Methods, err = toPointer(value.AsStrings())
	case "timeout":
		f.Timeout = new(time.Duration)
		if !value.IsNull() {
			*f.Timeout, err = httpio.DecodeTimeout(value)
		}
	}
	return err
}

// testCallFields decodes the fields of a body into TestCall.
type testCallFields struct{ endpoint.TestCall }

func (f *testCallFields) setField(name string, value jsondecode.Value) (err error) {
	switch name {
	case "device":
		f.Device, err = value.AsString()
	case "method":
		f.Method, err = value.AsString()
	case "params":
		f.Params = slices.Clone([]byte(value))
	}
	return err
}
