package thingsboard

import (
	"context"
	"encoding/json/v2"
	"testing"

	"github.com/twoway/twoway/internal/registry"
)

// A recordingProvisioner accepts every request.
type recordingProvisioner struct{ request *ProvisioningRequest }

func (p *recordingProvisioner) ProvisionDevice(_ context.Context, request *ProvisioningRequest) (string, error) {
	p.request = request
	if request.Device.Token == nil && request.Device.ClientID == nil {
		return "generated", nil
	}
	return "", nil
}

func FuzzProvisioningRequest(f *testing.F) {
	const credentials = `{"provisionDeviceKey":"k","provisionDeviceSecret":"s"`
	for _, seed := range []string{
		"", "[]", "{\xff", credentials, credentials + "}\x00", credentials + `,"deviceName":7,"token":"t"}`,
		credentials + `,"deviceName":"\ud800"}`, credentials + `,"credentialsType":"MQTT_BASIC","password":"p"}`,
		credentials + `,"credentialsType":"MQTT_BASIC","clientId":"c","username":null}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		provisioner := &recordingProvisioner{}
		result := Provision(t.Context(), provisioner, "", payload)
		var response provisioningResponse
		if err := json.Unmarshal(result.Body, &response); err != nil {
			t.Fatalf("the response %q is not JSON: %v", result.Body, err)
		}
		request := provisioner.request
		if request == nil {
			if response.Status != "FAILURE" || response.ErrorMessage == "" {
				t.Fatalf("the response to a rejected request is %s", result.Body)
			}
			return
		}
		if request.KeySecret == "" || registry.CheckID(request.Device.ID) != nil {
			t.Fatalf("the provisioner got the invalid request %+v", request)
		}
		if response.Status != "SUCCESS" || response.CredentialsValue == nil || response.CredentialsValue == "" {
			t.Fatalf("the response to an accepted request is %s", result.Body)
		}
	})
}
