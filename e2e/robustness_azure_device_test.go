package e2e

import (
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// azureFirmware follows the Node.js SDK, for which the gateway reports a command that crosses a renewal as not sent.
var azureFirmware = firmware{
	profile: "azure", filters: []string{azureMethodsFilter}, bundledOnly: true, renewsToken: true,
	formatCall: formatJSONCall, buildReplies: buildAzureReplies,
	readCorrelationID: func(command *packets.Packet) string {
		_, requestID, _ := strings.Cut(command.TopicName, "$rid=")
		return requestID
	},
}

func buildAzureReplies(command *packets.Packet, tag string, fails bool) []deviceMessage {
	status := "200"
	if fails {
		status = "500"
	}
	replies := buildTopicReplies(command, tag, false)
	replies[0].topic = getAzureReplyTopic(command.TopicName, status)
	return replies
}

// disconnectForRenewal ignores the commands that arrive after its DISCONNECT, and returns once c is closed.
func (d *simulatedDevice) disconnectForRenewal(c *mqttClient) {
	c.send(newPacket(packets.Disconnect), (*packets.Packet).DisconnectEncode)
	select {
	case <-c.closed:
	case <-time.After(devicePingTimeout):
	}
	c.close()
	d.isRenewing = true
}
