package httpapi

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/jobs"
)

var (
	jobFieldNames = []string{
		"name", "labels", "devices", "maxDevices", "method", "params", "paramsBase64", "oneway", "timeout", "notBefore",
		"deadline", "stages", "maxFailures", "maxFailurePercent", "concurrency", "rate",
	}
	stageFieldNames = []string{"count", "percent", "pause"}
)

// manualPause is the pause of a stage that waits for resume.
const manualPause = "manual"

// jobFields decodes the fields of a job's body. A null field counts as omitted.
type jobFields struct {
	spec    jobs.Spec
	command calls.Input
}

func (f *jobFields) setField(name string, value jsondecode.Value) (err error) {
	if value.IsNull() {
		return nil
	}
	switch name {
	case "name":
		f.spec.Name, err = value.AsString()
	case "labels":
		f.spec.Labels, err = decodeLabelSelector(value)
	case "devices":
		f.spec.Devices, err = value.AsStrings()
	case "maxDevices":
		f.spec.MaxDevices, err = decodePositiveInt(value)
	case "oneway":
		f.spec.OneWay, err = value.AsBool()
	case "deadline":
		f.spec.Deadline, err = httpio.DecodeTimeout(value)
	case "stages":
		f.spec.Stages, err = decodeStages(value)
	case "maxFailures":
		f.spec.MaxFailures, err = decodePositiveInt(value)
	case "maxFailurePercent":
		f.spec.MaxFailurePercent, err = decodePositiveNumber(value)
	case "concurrency":
		f.spec.Concurrency, err = decodePositiveInt(value)
	case "rate":
		f.spec.Rate, err = decodePositiveNumber(value)
	default:
		err = callFields{&f.command}.setField(name, value)
	}
	return err
}

// buildSpec returns the decoded job, which does not refer to the body.
func (f *jobFields) buildSpec() *jobs.Spec {
	spec := f.spec
	spec.Method = f.command.Method
	spec.Params = slices.Clone(f.command.Params)
	spec.IsBinary = f.command.IsBinary
	spec.Timeout = f.command.Timeout
	spec.NotBefore = f.command.NotBefore()
	return &spec
}

func decodeStages(value jsondecode.Value) (stages []jobs.Stage, err error) {
	if value[0] != '[' {
		return nil, errors.New(`must be an array, such as [{"count":20,"pause":"10m"},{"percent":10}]`)
	}
	err = value.VisitElements(func(element jsondecode.Value) error {
		var fields stageFields
		if err := element.VisitFields(stageFieldNames, fields.setField); err != nil {
			return apierror.Invalidf("the stage at index %d: %s", len(stages), getErrorDetail(err))
		}
		stages = append(stages, fields.Stage)
		return nil
	})
	return stages, err
}

func getErrorDetail(err error) string {
	if apiErr, ok := errors.AsType[*apierror.Error](err); ok {
		return apiErr.Detail
	}
	return err.Error()
}

type stageFields struct{ jobs.Stage }

func (f *stageFields) setField(name string, value jsondecode.Value) (err error) {
	if value.IsNull() {
		return nil
	}
	switch name {
	case "count":
		f.Count, err = decodePositiveInt(value)
	case "percent":
		f.Percent, err = decodePositiveNumber(value)
	case "pause":
		err = f.setPause(value)
	}
	return err
}

func (f *stageFields) setPause(value jsondecode.Value) error {
	text, err := value.AsScalar()
	f.IsManual = text == manualPause
	if err == nil && !f.IsManual {
		f.Pause, err = httpio.ParseWait(text)
	}
	if err != nil {
		return fmt.Errorf(`%w; "%s" waits for resume`, err, manualPause)
	}
	return nil
}
