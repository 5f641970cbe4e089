package e2e

import (
	"net/http"
	"testing"

	"github.com/twoway/twoway/client"
)

func TestClientReturnsDeviceStatusWithAndWithoutProgress(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	g.startSimulator("--profile", "azure")
	api := must(client.New(g.url, client.Options{Key: g.key, Timeout: testTimeout}))
	for name, onProgress := range map[string]func(*client.ProgressEvent){
		"plain": nil, "streamed": func(*client.ProgressEvent) {},
	} {
		command := client.Command{Method: "get", Timeout: testTimeout, WaitForDevice: true, OnProgress: onProgress}
		reply := must(api.Call(t.Context(), "sim-1", command))
		if reply.DeviceStatus == nil || *reply.DeviceStatus != http.StatusOK {
			t.Errorf("the %s reply is %+v, expected the device status 200", name, reply)
		}
	}
}
