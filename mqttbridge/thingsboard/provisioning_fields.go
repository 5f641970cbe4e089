package thingsboard

import (
	"bytes"
	"strings"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/registry"
)

// The values of credentialsType.
const (
	accessTokenType = "ACCESS_TOKEN"
	basicType       = "MQTT_BASIC"
	certificateType = "X509_CERTIFICATE"
)

const (
	maxProvisioningNesting = 16
	generatedIDLength      = 20
)

// provisioningFields are the members of a provisioning request. null is the same as an absent member.
type provisioningFields struct {
	keyName, keySecret           string
	deviceName                   string
	isGateway                    bool
	credentialsType, token       string
	clientID, username, password string
}

// decodeProvisioningFields ignores unknown members, and the trailing NUL of firmware that sends a C string.
func decodeProvisioningFields(payload []byte) (*provisioningFields, error) {
	f := &provisioningFields{}
	err := jsondecode.Read(bytes.TrimRight(payload, "\x00"), maxProvisioningNesting, func(r *jsondecode.Reader) error {
		return r.ReadObject(nil, f.setField)
	})
	if err == nil && (f.keyName == "" || f.keySecret == "") {
		err = apierror.Invalidf("provisionDeviceKey and provisionDeviceSecret are required")
	}
	return f, err
}

func (f *provisioningFields) setField(name string, value jsondecode.Value) (err error) {
	switch name {
	case "provisionDeviceKey":
		f.keyName, err = value.AsString()
	case "provisionDeviceSecret":
		f.keySecret, err = value.AsString()
	case "deviceName":
		f.deviceName, err = value.AsScalar() // a serial number may be a JSON number
	case "gateway":
		f.isGateway, err = value.AsBool()
	case "credentialsType":
		f.credentialsType, err = value.AsString()
	case "token":
		f.token, err = value.AsString()
	case "clientId":
		f.clientID, err = value.AsString()
	case "username":
		f.username, err = value.AsString()
	case "password":
		f.password, err = value.AsString()
	}
	return err
}

func (f *provisioningFields) buildDevice() (registry.DeviceChange, error) {
	device := registry.DeviceChange{ID: strings.TrimSpace(f.deviceName), Gateway: &f.isGateway}
	if f.deviceName == "" {
		device.ID = auth.NewSecret()[:generatedIDLength]
	}
	if err := registry.CheckID(device.ID); err != nil {
		return device, apierror.Invalidf("deviceName becomes the device's id, and %v", err)
	}
	switch f.credentialsType {
	case "", accessTokenType:
		device.Token = toOptional(f.token)
	case basicType:
		if f.password != "" && f.username == "" {
			return device, apierror.Invalidf("password needs a username")
		}
		device.ClientID = toOptional(f.clientID)
		device.Token = toOptional(f.username)
		if f.password != "" {
			device.Username = &f.username
			device.Token = &f.password
		}
	case certificateType:
		return device, apierror.Invalidf(
			"credentialsType %s is not supported; a certificate enrolls with mqtt.tls.autoRegister", certificateType)
	default:
		return device, apierror.Invalidf("credentialsType must be %s or %s", accessTokenType, basicType)
	}
	return device, nil
}

// toOptional returns nil if text is empty.
func toOptional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
