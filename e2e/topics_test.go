package e2e

import (
	"net/http"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func TestDeviceAccessesOnlyItsOwnTopics(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1, withMQTT5)
	other := g.addDevice("lamp2", 1)
	app := g.connectApplication("#")
	for _, filter := range []string{
		"#", "devices/#", "devices/+/rpc/request/+", "devices/lamp2/#", "+/lamp/#", "$SYS/#", "news",
	} {
		lamp.assertSuback(filter, 0x87)
	}
	lamp.assertSuback("$share/g/devices/lamp/#", 0x9e)
	lamp.assertSuback("devices/lamp/#/x", 0x8f)
	for _, name := range []string{
		"devices/lamp2/state", "devices/lamp2/rpc/request/1", "devices/lamp/rpc/request/1", "devices", "news",
	} {
		lamp.assertPuback(newMessage(name, "rejected"), 0x87)
	}
	lamp.assertPuback(newMessage("devices/lamp/+", "rejected"), 0x90)
	other.assertPuback(newMessage("devices/lamp/state", "rejected"), 0) // an MQTT 3.1.1 PUBACK has no reason code

	g.assertRoundTrip("lamp", lamp)
	g.assertRoundTrip("lamp2", other)
	lamp.assertPuback(newMessage("devices/lamp/state", "on"), 0)
	app.assertMessage("devices/lamp/state", "on")
}

func TestApplicationCannotForgeACommand(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	app := g.connectApplication("", withMQTT5)
	lamp.mustSubscribe("devices/lamp/rpc/request/#", 1)
	lamp.mustSubscribe("devices/lamp/config", 1)
	for _, suffix := range []string{"/1", "/", "", "/1/2", "//"} {
		app.assertPuback(newRetainedMessage("devices/lamp/rpc/request"+suffix, `{"method":"forged"}`), 0x87)
		app.assertPuback(newRetainedMessage("devices/future/rpc/request"+suffix, `{"method":"forged"}`), 0x87)
		g.assertLoginRejected(5, withUsername("app"), withPassword(adminKey),
			withWill("devices/lamp/rpc/request"+suffix, `{"method":"forged"}`, false))
	}
	for _, filter := range []string{
		"devices/lamp/rpc/request/+", "devices/+/rpc/response/#", "$share/g/devices/lamp/rpc/response/+",
	} {
		app.assertSuback(filter, 0x87)
	}
	app.assertPuback(newMessage("devices/lamp/config", "dim"), 0)
	lamp.assertMessage("devices/lamp/config", "dim")
}

func TestWillIsLimitedToDeviceTopicsAndCompletesNoCall(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	app := g.connectApplication("#")
	call := g.postAsync("/twoway/lamp", newSlowCallBody("m"))
	command := lamp.nextMessage()
	for _, name := range []string{"devices/fan/status", getReplyTopic(command), command.TopicName} {
		spare := connectMQTT(t, g.mqtt, withUsername(getToken("lamp")), withWill(name, `"a will"`, true))
		must(spare.socket.Write([]byte{0, 0}))
		spare.waitUntilClosed()
	}
	g.get("/devices/lamp").assertStatus(http.StatusOK, "online", "true", "refusedPublishes.#", "3")
	connectMQTT(t, g.mqtt, withUsername(getToken("lamp")), withWill("devices/lamp/status", "disconnected", false)).
		disconnect()
	connectMQTT(t, g.mqtt, withUsername(getToken("lamp")), withWill("devices/lamp/status", "dropped", true)).close()
	app.assertMessage("devices/lamp/status", "dropped")
	g.connectApplication("#").assertMessage("devices/lamp/status", "dropped")
	lamp.reply(command, `1`)
	call.wait().assertReply(`1`)
}

func TestRetainedMessagesAreReplacedClearedAndDeletedWithTheirDevice(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	fan := g.addDevice("fan", 1, withWill("devices/fan/status", "offline", true))
	for _, m := range [][2]string{
		{"a", "cleared"}, {"a", ""}, {"b", "old"}, {"b", "new"}, {"rpc/response/1", "a reply"}, {"z", "last"},
	} {
		lamp.assertPuback(newRetainedMessage("devices/lamp/"+m[0], m[1]), 0)
	}
	fan.assertPuback(newRetainedMessage("devices/fan/a", "deleted"), 0)
	g.delete("/devices/fan").assertStatus(http.StatusNoContent)

	app := g.connectApplication("#")
	if !app.assertMessage("devices/lamp/b", "new").FixedHeader.Retain {
		t.Error("a retained message lacks the RETAIN flag")
	}
	app.assertMessage("devices/lamp/z", "last")
}

func TestQoS2MessageIsDeliveredOnce(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "mqtt: {maxRetainedEach: 1}")
	lamp := g.addDevice("lamp", 1)
	app := g.connectApplication("#")
	// The second message is delivered, although retaining it would exceed mqtt.maxRetainedEach.
	const topic = "devices/lamp/count"
	for _, m := range []*packets.Packet{newMessage(topic, "1"), newRetainedMessage(topic, "2"), newMessage(topic, "3")} {
		m.FixedHeader.Qos = 2
		m.PacketID = 7
		for _, isDuplicate := range []bool{false, true} {
			m.FixedHeader.Dup = isDuplicate
			lamp.publishQoS0(m)
			lamp.nextControlPacket(packets.Pubrec)
		}
		must(lamp.socket.Write([]byte{packets.Pubrel<<4 | 2, 2, 0, 7}))
		lamp.nextControlPacket(packets.Pubcomp)
		app.assertMessage(m.TopicName, string(m.Payload))
	}
}

func TestPersistentSessionReceivesMissedAndUnacknowledgedMessages(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	app := g.connectApplication("devices/#", withClientID("logger"), withPersistentSession)
	lamp.assertPuback(newMessage("devices/lamp/n", "1"), 0)
	lamp.assertPuback(newMessage("devices/lamp/n", "2"), 0)
	app.assertMessage("devices/lamp/n", "1")
	unacknowledged := app.nextMessage()
	app.disconnect()
	lamp.assertPuback(newMessage("devices/lamp/n", "3"), 0)

	otherKey := g.withNewKey(`{"name":"other","role":"viewer"}`)
	if otherKey.connectApplication("", withClientID("logger"), withPersistentSession).connack.SessionPresent {
		t.Error("another API key resumed the session")
	}
	app = g.connectApplication("", withClientID("logger"), withPersistentSession)
	redelivered := app.assertMessage("devices/lamp/n", "2")
	if !app.connack.SessionPresent || !redelivered.FixedHeader.Dup || redelivered.PacketID != unacknowledged.PacketID {
		t.Errorf("the redelivery is %+v with the id %d, after %+v",
			redelivered.FixedHeader, redelivered.PacketID, app.connack)
	}
	app.assertMessage("devices/lamp/n", "3")

	g.connectApplication("", withClientID("logger")).disconnect()
	if g.connectApplication("", withClientID("logger"), withPersistentSession).connack.SessionPresent {
		t.Error("the session outlived a clean start")
	}
}

func TestSharedSubscriptionDeliversEachMessageToOneMember(t *testing.T) {
	t.Parallel()
	g := startGateway(t, "")
	lamp := g.addDevice("lamp", 1)
	members := []*mqttClient{
		g.connectApplication("$share/g/devices/+/n"),
		g.connectApplication("$share/g/devices/+/n", withMQTT5),
	}
	for _, member := range members {
		member.mustSubscribe("devices/lamp/end", 1)
	}
	for range 20 {
		lamp.publishQoS0(newMessage("devices/lamp/n", "1"))
	}
	lamp.publishQoS0(newMessage("devices/lamp/end", "1"))
	actual := 0
	for _, member := range members {
		for member.nextMessage().TopicName != "devices/lamp/end" {
			actual++
		}
	}
	if actual != 20 {
		t.Errorf("the members got %d of 20 messages", actual)
	}
}
