package hubexport

import (
	"errors"
	"strings"

	"github.com/twoway/twoway/internal/base/jsondecode"
)

// authentication is the member of an identity with that name.
type authentication struct {
	mechanism     string // the member type in lower case; older files have none
	keys          []string
	hasThumbprint bool
}

// mechanismWarnings has the mechanisms with which a hub accepts no SAS token from the device.
var mechanismWarnings = map[string]string{
	"selfsigned": "Thumbprints are not imported. These devices need sasKeys, or a certificate from " +
		"mqtt.tls.clientCA whose Common Name is their id",
	"certificateauthority": "These devices have a client certificate. They can log in once mqtt.tls.clientCA holds " +
		"its issuer",
	"none": "These devices have no credentials of their own, and cannot log in",
}

const missingKeysWarning = "The file has no keys for these devices. A new one cannot log in until an export that " +
	"includes keys is imported"

func (a *authentication) setField(name string, value jsondecode.Value) (err error) {
	if value.IsNull() {
		return nil
	}
	switch strings.ToLower(name) {
	case "type":
		a.mechanism, err = value.AsString()
		a.mechanism = strings.ToLower(a.mechanism)
		if a.mechanism != "sas" && mechanismWarnings[a.mechanism] == "" {
			return errors.New("must be sas, selfSigned, certificateAuthority or none")
		}
	case "symmetrickey":
		err = value.VisitMembers(a.addKey)
	case "x509thumbprint":
		a.hasThumbprint = hasContent(value, 1)
	}
	return err
}

func (a *authentication) addKey(name string, value jsondecode.Value) error {
	key, err := value.AsString()
	isKey := strings.EqualFold(name, "primaryKey") || strings.EqualFold(name, "secondaryKey")
	if isKey && key != "" {
		a.keys = append(a.keys, key)
	}
	return err
}

// selectSASKeys returns registry.DeviceChange.SASKeys. A file without keys leaves those that are stored.
func (a *authentication) selectSASKeys(deviceID string, warnings *warningSet) *[]string {
	mechanism := a.mechanism
	if mechanism == "" && a.hasThumbprint && len(a.keys) == 0 {
		mechanism = "selfsigned"
	}
	if warning := mechanismWarnings[mechanism]; warning != "" {
		warnings.addWarning(warning, deviceID)
		return &[]string{}
	}
	if len(a.keys) == 0 {
		warnings.addWarning(missingKeysWarning, deviceID)
		return nil
	}
	return new(a.keys)
}
