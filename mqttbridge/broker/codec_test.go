package broker

import (
	"bytes"
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func FuzzMQTT3PublishEqualsLibraryEncoding(f *testing.F) {
	f.Add("a", []byte{}, byte(0), false, false, uint16(1))
	f.Add("devices/lamp", bytes.Repeat([]byte{0}, 112), byte(1), true, false, uint16(256))
	f.Add(strings.Repeat("ü", 500), bytes.Repeat([]byte{0xff}, 20_000), byte(2), false, true, uint16(65535))
	f.Fuzz(func(t *testing.T, topicName string, payload []byte, qos byte, retain, isDuplicate bool, packetID uint16) {
		if checkTopicName(topicName) != nil || qos > 2 || packetID == 0 {
			return
		}
		var actual, expected bytes.Buffer
		appendMQTT3Publish(&actual, &delivery{
			message: newPlainMessage(topicName, payload, qos),
			qos:     qos, retain: retain, isDuplicate: isDuplicate, packetID: packetID,
		})
		p := packets.Packet{
			FixedHeader:     packets.FixedHeader{Type: packets.Publish, Qos: qos, Retain: retain, Dup: isDuplicate},
			ProtocolVersion: mqtt311, PacketID: packetID, TopicName: topicName, Payload: payload,
		}
		if err := p.PublishEncode(&expected); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(actual.Bytes(), expected.Bytes()) {
			t.Errorf("the packet is %x, expected %x", actual.Bytes(), expected.Bytes())
		}
	})
}
