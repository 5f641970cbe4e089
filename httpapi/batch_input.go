package httpapi

import (
	"bytes"
	"errors"
	"slices"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/calls"
)

var batchFieldNames = append([]string{"device", "labels", "oneway"}, callFieldNames...)

// batchFields is one object of a batch: a call, with its device or label selector.
type batchFields struct {
	callFields
	labels map[string]string
}

func (b *batchFields) setField(name string, value jsondecode.Value) (err error) {
	switch {
	case name == "device":
		b.Device, err = value.AsString()
	case name == "oneway":
		b.OneWay, err = value.AsBool()
	case name == "labels" && !value.IsNull():
		b.labels, err = decodeLabelSelector(value)
	default:
		err = b.callFields.setField(name, value)
	}
	return err
}

func decodeLabelSelector(value jsondecode.Value) (map[string]string, error) {
	labels := map[string]string{}
	err := value.VisitMembers(func(name string, label jsondecode.Value) (err error) {
		if label.IsNull() {
			return errors.New("may not be null")
		}
		labels[name], err = label.AsScalar()
		return err
	})
	return labels, err
}

// decodeBatch adds every object of body to b, so that the whole batch is valid before any of it is sent.
func (rc *requestContext) decodeBatch(body []byte, b *batch.Batch) error {
	const maxPreallocatedCalls = 4096
	b.Calls = slices.Grow(b.Calls, min(bytes.Count(body, []byte("\n")), maxPreallocatedCalls)) // usually a call a line
	err := rc.DecodeJSON(body, func(r *jsondecode.Reader) (err error) {
		for err == nil && r.More() {
			err = r.ReadOneOrMany(func() error { return rc.decodeBatchObject(r, b) })
		}
		return err
	})
	if err == nil && len(b.Calls) == 0 {
		return apierror.Invalidf("the batch holds no calls")
	}
	return err
}

func (rc *requestContext) decodeBatchObject(r *jsondecode.Reader, b *batch.Batch) error {
	start := r.Offset()
	fields := batchFields{Input: &calls.Input{}}
	err := r.ReadObject(batchFieldNames, fields.setField)
	if err == nil {
		err = b.Add(rc.Context(), fields.Input, fields.labels)
	}
	if err == nil {
		return nil
	}
	cause := apierror.AsError(err)
	code := cause.Code
	if code == apierror.UnknownDevice {
		code = apierror.InvalidRequest // a 404 would mean that the route does not exist
	}
	return apierror.Errorf(code, "the call at index %d (line %d): %s; nothing was sent",
		b.InputCount(), r.Line(start), cause.Detail)
}
