package httpapi

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/registry"
)

func handlePatchDevice(rc *requestContext) error {
	id := rc.GetPathParam("device")
	device := deviceFields{registry.DeviceChange{ID: id, Revision: rc.parseIfMatch()}}
	if err := rc.ReadObject(deviceFieldNames, device.setField); err != nil {
		return err
	}
	if device.ID != id {
		return apierror.Invalidf("id cannot be changed; register a new device and delete this one")
	}
	token, err := rc.api.Devices.Update(rc.Context(), rc.Principal, device.DeviceChange)
	if err != nil {
		return err
	}
	return rc.writeDevice(id, token)
}

// parseIfMatch returns the revision in the header If-Match, with or without quotes, or "" if any revision matches.
func (rc *requestContext) parseIfMatch() string {
	value := rc.Request.Header.Get("If-Match")
	if value == "*" {
		return ""
	}
	return cmp.Or(strings.Trim(value, `"`), value) // an empty tag matches none
}

func handleReplaceToken(rc *requestContext) error {
	id := rc.GetPathParam("device")
	var grace time.Duration
	device := deviceFields{registry.DeviceChange{ID: id, TokenGrace: &grace}}
	err := rc.readOptionalObject([]string{"token", "grace"}, func(name string, value jsondecode.Value) (err error) {
		if name != "grace" {
			return device.setField(name, value)
		}
		grace, err = httpio.DecodeGrace(value)
		return err
	})
	if err != nil {
		return err
	}
	if device.Token == nil {
		device.Token = new("")
	}
	token, err := rc.api.Devices.Update(rc.Context(), rc.Principal, device.DeviceChange)
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, &struct {
		ID    string `json:"id"`
		Token string `json:"token,omitempty"` // if it was generated
	}{id, token})
}
