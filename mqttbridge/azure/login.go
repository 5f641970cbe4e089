package azure

import (
	"net/url"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/broker"
)

// WebSocketPath is where the SDKs connect for MQTT over WebSocket.
const WebSocketPath = "/$iothub/websocket"

// nodeSDKPrefix starts the DeviceClientType of version 1 of the Node.js SDK. Before each DISCONNECT that SDK stops
// dispatching messages, and its MQTT client writes a PUBACK in the same step in which it dispatches one. Other SDKs
// acknowledge later or on another thread, so a missing PUBACK proves nothing about them.
const nodeSDKPrefix = "azure-iot-device/1."

// A username is a parsed `{host}/{device id}/?api-version=…&DeviceClientType=…`.
type username struct {
	deviceID      string // as sent, which may be percent-encoded
	hasAPIVersion bool
	clientType    string
}

func parseUsername(text string) username {
	_, path, _ := strings.Cut(text, "/")
	deviceID, query, _ := strings.Cut(path, "/")
	parameters, _ := url.ParseQuery(strings.TrimPrefix(query, "?")) // it skips an invalid parameter
	return username{
		deviceID: deviceID, hasAPIVersion: parameters.Has("api-version"), clientType: parameters.Get("DeviceClientType"),
	}
}

func (u username) namesDevice(deviceID string) bool {
	decoded, err := url.PathUnescape(u.deviceID)
	return u.deviceID == deviceID || (err == nil && decoded == deviceID)
}

func (u username) isNodeSDK() bool {
	return strings.HasPrefix(u.clientType, nodeSDKPrefix) && strings.Contains(u.clientType, " (node v")
}

func newLoginError(format string, args ...any) *broker.ReasonError {
	return broker.NewReasonError(packets.ErrNotAuthorized, format, args...)
}

var errModule = newLoginError("the client id names a module, and only devices are supported")

// HandleLogin implements broker.LoginHandler.
func (h *Handler) HandleLogin(
	credentials registry.Credentials, certificateName string,
) (*broker.Login, *broker.ReasonError) {
	switch {
	case strings.HasPrefix(credentials.Password, TokenPrefix):
		return h.verifyTokenLogin(credentials)
	case certificateName != "" && credentials.Password == "":
		return nil, checkCertificateLogin(credentials, certificateName)
	}
	return nil, nil
}

// checkCertificateLogin keeps a device that has another device's certificate from executing that device's commands.
func checkCertificateLogin(credentials registry.Credentials, certificateName string) *broker.ReasonError {
	user := parseUsername(credentials.Username)
	switch {
	case user.namesDevice(certificateName) && strings.HasPrefix(credentials.ClientID, certificateName+"/"):
		return errModule
	case user.hasAPIVersion && !user.namesDevice(certificateName):
		return newLoginError("the DeviceId in the user name is not %.128q, the Common Name of the client certificate",
			certificateName)
	}
	return nil
}

// verifyTokenLogin gives the same reason for an unknown device and a wrong key, and reads the database last.
func (h *Handler) verifyTokenLogin(credentials registry.Credentials) (*broker.Login, *broker.ReasonError) {
	deviceID := credentials.ClientID
	user := parseUsername(credentials.Username)
	token, err := ParseToken(credentials.Password)
	switch {
	case err != nil:
		return nil, newLoginError("%v", err)
	case strings.Contains(deviceID, "/"):
		return nil, errModule
	case !user.namesDevice(deviceID):
		return nil, newLoginError("with a SAS token, the user name must start with {host}/{client id}")
	case !token.CoversDevice(deviceID):
		return nil, newLoginError("the SAS token is for another device: its sr must be {host}/devices/{client id}")
	case token.IsExpired(time.Now()):
		return nil, newLoginError("the SAS token expired at %s; check the device's clock",
			token.ExpiresAt.UTC().Format(time.RFC3339))
	}
	device, err := h.bridge.Devices.AuthenticateSAS(deviceID, token.IsSignedWith)
	switch {
	case err != nil:
		return nil, broker.NewReasonError(packets.ErrServerUnavailable, "%v", err)
	case device == nil && token.Policy != "":
		return nil, newLoginError("the SAS token names a policy (skn), but a device must sign with one of its own sasKeys")
	case device == nil:
		return nil, newLoginError("the SAS token is not signed with one of the device's sasKeys")
	}
	return &broker.Login{Device: device, ExpiresAt: token.ExpiresAt, AcksBeforeDisconnect: user.isNodeSDK()}, nil
}
