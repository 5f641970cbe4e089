package e2e

import (
	"net/http"
	"testing"
)

func TestCallReturnsDeviceReply(t *testing.T) {
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)

	call := g.postAsync("/twoway/lamp", `{"method":"set","params":{"on":true}}`)
	command := lamp.ack(lamp.nextMessage())
	lamp.reply(command, `{"done": 1}`)

	id := call.wait().assertReply(`{"done": 1}`).header.Get("X-Transaction-Id")
	if command.TopicName != "devices/lamp/rpc/request/"+id ||
		string(command.Payload) != `{"method":"set","params":{"on":true}}` {
		t.Errorf("the device received %s on %s", command.Payload, command.TopicName)
	}
	g.post("/twoway/fan", `{"method":"set"}`).assertError(http.StatusNotFound, "unknown_device", "not_sent")
}
