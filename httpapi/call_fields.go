package httpapi

import (
	"errors"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/calls"
)

var callFieldNames = []string{
	"method", "params", "paramsBase64", "timeout", "wait", "weight", "waitForDevice",
	"persistent", "retries", "expirationTime", "additionalInfo", "notBefore", "replaceKey",
}

// callFields decodes the fields of a body into Input. A null field counts as omitted.
type callFields struct{ *calls.Input }

func (c callFields) setField(name string, value jsondecode.Value) (err error) {
	if value.IsNull() {
		return nil
	}
	switch name {
	case "method":
		c.Method, err = value.AsString()
	case "params":
		err = httpio.SetParams(&c.Request, value)
	case "paramsBase64":
		err = httpio.SetParamsBase64(&c.Request, value)
	case "timeout":
		c.Timeout, err = httpio.DecodeTimeout(value)
	case "wait":
		c.Wait, err = httpio.DecodeDuration(value)
		c.HasWait = true
	case "weight":
		c.Weight, err = value.AsInt()
		if c.Weight == 0 {
			err = errors.New("must be a whole number, 1 or more")
		}
	case "waitForDevice":
		c.WaitForDevice, err = value.AsBool()
	case "persistent":
		c.Persistent, err = value.AsBool()
	case "retries":
		c.Retries, err = value.AsInt()
	case "expirationTime":
		var milliseconds float64
		milliseconds, err = value.AsNumber()
		c.ExpiresAt = httpio.ParseEpochTime(milliseconds)
	case "notBefore":
		var notBefore time.Time
		notBefore, err = httpio.DecodeNotBefore(value)
		c.SetQueueOptions(notBefore, c.ReplaceKey())
	case "replaceKey":
		var replaceKey string
		replaceKey, err = value.AsString()
		if replaceKey == "" {
			err = errors.New("must be a string that is not empty")
		}
		c.SetQueueOptions(c.NotBefore(), replaceKey)
	case "additionalInfo":
		c.AdditionalInfo = value
	}
	return err
}
