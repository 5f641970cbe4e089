package httpapi

import (
	"net/http"
	"slices"
	"time"

	"github.com/twoway/twoway/httpapi/azure"
	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
)

var keyFieldNames = []string{
	"name", "role", "devices", "labels", "methods", "rate", "maxInFlight", "expiresAt", "sas",
}

// keyFields decodes the fields of a body into Key.
type keyFields struct{ auth.Key }

func (k *keyFields) setField(name string, value jsondecode.Value) (err error) {
	switch name {
	case "name":
		k.Name, err = value.AsString()
	case "role":
		var role string
		role, err = value.AsString()
		k.Role = auth.Role(role)
	case "devices":
		k.Devices, err = value.AsStrings()
	case "labels":
		k.Labels = nil
		if !value.IsNull() {
			k.Labels, err = decodeLabelSelector(value)
		}
	case "methods":
		k.Methods, err = value.AsStrings()
	case "rate":
		k.Rate, err = value.AsNumber()
	case "maxInFlight":
		k.MaxInFlight, err = value.AsInt()
	case "expiresAt":
		k.ExpiresAt, err = decodeExpiry(value)
	case "sas":
		k.SAS, err = value.AsBool()
	}
	return err
}

// decodeExpiry returns the zero time for null.
func decodeExpiry(value jsondecode.Value) (time.Time, error) {
	if value.IsNull() {
		return time.Time{}, nil
	}
	return httpio.DecodeNotBefore(value)
}

type keyJSON struct {
	Secret           string `json:"key,omitempty"`              // only when it has just been generated
	ConnectionString string `json:"connectionString,omitempty"` // likewise, for a key with SAS
	*auth.Key
	GraceEndsAt time.Time `json:"graceEndsAt,omitzero"`
}

func newKeyJSON(key *auth.Key) *keyJSON {
	return &keyJSON{Key: key, GraceEndsAt: key.PreviousSecrets.GetGraceEnd(time.Now())}
}

// writeKeyWithSecret responds with a key whose secret has just been generated.
func (rc *requestContext) writeKeyWithSecret(status int, key *auth.Key, secret string) error {
	view := newKeyJSON(key)
	view.Secret = secret
	if key.SAS {
		view.ConnectionString = azure.FormatConnectionString(rc.Request.Host, key.Name, auth.DeriveSASKey(secret))
	}
	return rc.WriteJSON(status, view)
}

func handleCreateKey(rc *requestContext) error {
	var fields keyFields
	if err := rc.ReadObject(keyFieldNames, fields.setField); err != nil {
		return err
	}
	secret, err := rc.api.Admin.CreateKey(rc.Context(), rc.Principal, fields.Key)
	if err != nil {
		return err
	}
	return rc.writeKeyWithSecret(http.StatusCreated, &fields.Key, secret)
}

// handlePatchKey validates the body first, and later applies its members to the key's latest revision.
func handlePatchKey(rc *requestContext) error {
	keyName := rc.GetPathParam("name")
	fields := keyFields{auth.Key{Name: keyName}}
	members := map[string]jsondecode.Value{}
	err := rc.ReadObject(keyFieldNames, func(name string, value jsondecode.Value) error {
		members[name] = slices.Clone(value)
		return fields.setField(name, value)
	})
	if err != nil {
		return err
	}
	if fields.Name != keyName {
		return apierror.Invalidf("name cannot be changed; create another key and delete this one")
	}
	key, err := rc.api.Admin.UpdateKey(rc.Context(), rc.Principal, keyName, func(key *auth.Key) error {
		changed := keyFields{*key}
		for name, value := range members {
			if err := changed.setField(name, value); err != nil {
				return err
			}
		}
		*key = changed.Key
		return nil
	})
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, newKeyJSON(key))
}

func handleRotateKey(rc *requestContext) error {
	grace, err := rc.readGrace()
	if err != nil {
		return err
	}
	key, secret, err := rc.api.Admin.RotateKey(rc.Context(), rc.Principal, rc.GetPathParam("name"), grace)
	if err != nil {
		return err
	}
	return rc.writeKeyWithSecret(http.StatusOK, key, secret)
}

func handleListKeys(rc *requestContext) error {
	keys, err := rc.api.Admin.ListKeys(rc.Principal)
	if err != nil {
		return err
	}
	views := make([]*keyJSON, len(keys))
	for i, key := range keys {
		views[i] = newKeyJSON(key)
	}
	return rc.WriteJSON(http.StatusOK, map[string][]*keyJSON{"keys": views})
}

func handleGetKeyUsage(rc *requestContext) error {
	usage, err := rc.api.Admin.GetKeyUsage(rc.Context(), rc.Principal, rc.GetPathParam("name"))
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, usage)
}

func handleDeleteKey(rc *requestContext) error {
	name := rc.GetPathParam("name")
	if err := rc.api.Admin.DeleteKey(rc.Context(), rc.Principal, name); err != nil {
		return err
	}
	return rc.WriteStatus(http.StatusNoContent)
}
