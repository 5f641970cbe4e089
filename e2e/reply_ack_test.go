package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// A replyingDevice replies to commands and never sends a PUBACK. Its Receive Maximum is 1.
type replyingDevice struct {
	*mqttClient
	id        string
	sendReply func(command *packets.Packet)
}

func connectReplyingDevices(f *brokerFixture) []replyingDevice {
	lamp := f.addDevice("lamp", 1, setReceiveMaximumToOne)
	fan := f.addDevice("fan", 1, setReceiveMaximumToOne)
	fanPublisher := connectMQTT(f.t, f.mqtt, withUsername(getToken("fan")))
	meter := f.addThingsBoardDevice("meter", setReceiveMaximumToOne)
	f.registerDevice("hub", `"gateway":true`)
	hub := f.connectAndSubscribe("hub", subDeviceCommands, setReceiveMaximumToOne)
	hub.publish(buildSubDeviceMessage("connect", "pump"))
	bridge := connectBridgeWithBulb(f, setReceiveMaximumToOne)
	const state = `{"state":"ON"}`
	return []replyingDevice{
		{lamp, "lamp", func(command *packets.Packet) { lamp.reply(command, state) }},
		{fan, "fan", func(command *packets.Packet) { fanPublisher.reply(command, state) }},
		{meter, "meter", func(command *packets.Packet) { meter.reply(command, state) }},
		{hub, "pump", func(command *packets.Packet) { hub.publishQoS0(buildSubDeviceReply(command, state)) }},
		{bridge, "bulb", func(*packets.Packet) { bridge.publishQoS0(newMessage("z2m/bulb", state)) }},
	}
}

func TestReplyAcknowledgesItsCommand(t *testing.T) {
	t.Parallel()
	const ackTimeout = 2 * time.Second
	const body = `{"method":"set","params":{"state":"ON"},"timeout":"5s"}`
	f := startBundledFixture(t, "mqtt: {ackTimeout: "+ackTimeout.String()+"}")
	devices := connectReplyingDevices(f)
	for _, device := range devices {
		for range 2 {
			call := f.postAsync("/twoway/"+device.id, body)
			device.sendReply(device.nextMessage())
			call.wait().assertStatus(http.StatusOK)
		}
	}
	lamp := devices[0]
	call := f.postAsync("/oneway/lamp", body)
	lamp.sendReply(lamp.nextMessage())
	call.wait().assertStatus(http.StatusAccepted, "delivery", "acknowledged")

	call = f.postAsync("/twoway/lamp", `{"method":"late","timeout":"300ms"}`)
	command := lamp.nextMessage()
	call.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent")
	lamp.sendReply(command)

	time.Sleep(ackTimeout + ackTimeout/4) // the assertion is that nothing happens
	for _, device := range devices {
		device.ping()
	}
}

func TestReplyAcknowledgesACommandFromAnotherNode(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, 2, "").nodes
	first := nodes[0].addDevice("lamp", 1)
	// An open call keeps the device's queue on the first node, which then relays commands to the second.
	openCall := nodes[0].postAsync("/twoway/lamp", newSlowCallBody("open"))
	openCommand := first.ack(first.nextMessage())
	lamp := nodes[1].connectDevice("lamp", 1, setReceiveMaximumToOne)
	for range 3 {
		call := nodes[0].postAsync("/twoway/lamp", `{"method":"get","timeout":"5s"}`)
		lamp.reply(lamp.nextMessage(), `1`)
		call.wait().assertReply(`1`)
	}
	lamp.reply(openCommand, `2`)
	openCall.wait().assertReply(`2`)
}

func TestPubackAfterReplyAcknowledgesNoOtherCommand(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, setReceiveMaximumToOne)
	call := g.postAsync("/twoway/lamp", newSlowCallBody("first"))
	first := lamp.nextMessage()
	lamp.reply(first, `1`)
	call.wait().assertReply(`1`)

	call = g.postAsync("/twoway/lamp", `{"method":"second","timeout":"1s"}`)
	lamp.nextCommand("second")
	lamp.ack(first)
	call.wait().assertError(http.StatusGatewayTimeout, "timeout", "sent")
}
