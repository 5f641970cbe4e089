package thingsboard

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/broker"
)

// ProvisioningLogin is the user name or client id of an MQTT connection that provisions a device.
const ProvisioningLogin = "provision"

// ProvisioningRequest requests a new device with the credentials of a provisioner key.
type ProvisioningRequest struct {
	KeyName, KeySecret string
	Address            string // the client's
	Device             registry.DeviceChange
}

// Provisioner authenticates a request and creates its device.
type Provisioner interface {
	// ProvisionDevice returns the device's token if one was generated. Invalid credentials are apierror.Unauthorized.
	ProvisionDevice(ctx context.Context, request *ProvisioningRequest) (token string, err error)
}

type provisioningResponse struct {
	CredentialsValue any    `json:"credentialsValue,omitzero"`
	CredentialsType  string `json:"credentialsType,omitzero"`
	ErrorMessage     string `json:"errorMsg,omitzero"`
	Status           string `json:"status"`
}

type basicCredentials struct {
	ClientID *string `json:"clientId"`
	Username *string `json:"userName"`
	Password *string `json:"password"`
}

// NewProvisioningAPI returns the MQTT form of Provision. A connection is closed after timeout.
func NewProvisioningAPI(provisioner Provisioner, timeout time.Duration) *broker.BootstrapAPI {
	return &broker.BootstrapAPI{
		RequestTopic: "/provision/request", ResponseTopic: "/provision/response", Timeout: timeout,
		AcceptsLogin: func(username, clientID string) bool {
			return username == ProvisioningLogin || clientID == ProvisioningLogin
		},
		HandleRequest: func(ctx context.Context, address string, payload []byte) []byte {
			return Provision(ctx, provisioner, address, payload).Body
		},
	}
}

// ProvisioningResult is the outcome of Provision.
type ProvisioningResult struct {
	Body        []byte          // the JSON response, also after a failure
	Err         *apierror.Error // nil after a success
	IsMalformed bool            // the payload could not be decoded
}

// Provision serves one provisioning request from address, over any transport.
func Provision(ctx context.Context, provisioner Provisioner, address string, payload []byte) ProvisioningResult {
	fields, err := decodeProvisioningFields(payload)
	if err != nil {
		result := newProvisioningFailure(err)
		result.IsMalformed = true
		return result
	}
	device, err := fields.buildDevice()
	if err != nil {
		return newProvisioningFailure(err)
	}
	request := &ProvisioningRequest{KeyName: fields.keyName, KeySecret: fields.keySecret, Address: address, Device: device}
	token, err := provisioner.ProvisionDevice(ctx, request)
	if err != nil {
		return newProvisioningFailure(err)
	}
	response := provisioningResponse{CredentialsValue: token, CredentialsType: accessTokenType, Status: "SUCCESS"}
	switch {
	case token != "":
	case fields.credentialsType == basicType:
		response.CredentialsType = basicType
		response.CredentialsValue = basicCredentials{
			toOptional(fields.clientID), toOptional(fields.username), toOptional(fields.password),
		}
	default:
		response.CredentialsValue = fields.token
	}
	return ProvisioningResult{Body: response.encode()}
}

func newProvisioningFailure(cause error) ProvisioningResult {
	err := apierror.AsError(cause)
	response := provisioningResponse{ErrorMessage: err.Detail, Status: "FAILURE"}
	if err.Code == apierror.Unauthorized {
		response.Status = "NOT_FOUND"
	}
	return ProvisioningResult{Body: response.encode(), Err: err}
}

func (r *provisioningResponse) encode() []byte {
	body, _ := json.Marshal(r, jsontext.AllowInvalidUTF8(true)) // it holds only strings
	return body
}
