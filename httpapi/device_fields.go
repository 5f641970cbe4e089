package httpapi

import (
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/registry"
)

var deviceFieldNames = []string{
	"id", "token", "name", "profile", "topic", "labels",
	"maxInFlight", "gateway", "via", "uuid", "username", "clientId", "disabled", "sasKeys",
}

// deviceFields decodes the fields of a body into DeviceChange. null clears a field.
type deviceFields struct{ registry.DeviceChange }

func (d *deviceFields) setField(name string, value jsondecode.Value) (err error) {
	switch name {
	case "id":
		d.ID, err = value.AsString()
	case "token":
		// An empty token means unchanged, so that an import cannot lock a device out.
		// Only the token route generates a replacement.
		d.Token, err = toPointer(value.AsString())
		if *d.Token == "" {
			d.Token = nil
		}
	case "name":
		d.Name, err = toPointer(value.AsString())
	case "profile":
		d.Profile, err = toPointer(value.AsString())
	case "topic":
		d.Topic, err = toPointer(value.AsString())
	case "labels":
		err = d.setLabels(value)
	case "maxInFlight":
		d.MaxInFlight, err = toPointer(value.AsInt())
	case "gateway":
		d.Gateway, err = toPointer(value.AsBool())
	case "via":
		d.Via, err = toPointer(value.AsString())
	case "uuid":
		d.UUID, err = toPointer(value.AsString())
	case "username":
		d.Username, err = toPointer(value.AsString())
	case "clientId":
		d.ClientID, err = toPointer(value.AsString())
	case "disabled":
		d.Disabled, err = toPointer(value.AsBool())
	case "sasKeys":
		d.SASKeys, err = toPointer(value.AsStrings())
	}
	return err
}

func (d *deviceFields) setLabels(value jsondecode.Value) error {
	d.ClearLabels = value.IsNull()
	if d.ClearLabels {
		return nil
	}
	d.Labels = map[string]*string{}
	return value.VisitMembers(nullableScalars(d.Labels).setField)
}
