package broker

import (
	"strconv"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/rpc"
)

// nopDeliveryReporter is the reporter of a command that belongs to no call.
type nopDeliveryReporter struct{ rpc.DeliveryReporter }

func (nopDeliveryReporter) TryBeginWrite() bool    { return true }
func (nopDeliveryReporter) Delivered(rpc.Delivery) {}

func TestPacketIDIsReservedBetweenReplyAndPuback(t *testing.T) {
	f := newFixture(t)
	lamp := f.connectClient(t, "lamp", "")
	lamp.exchangePackets(t, packets.Suback, newSubscribePacket(lampRequestFilter, 1))
	q := &f.getOnlyConn().session.sendQueue
	commandCount := 0
	// sendCommand rewinds the packet id counter as a wraparound would, and replies without a PUBACK.
	sendCommand := func() (packetID uint16) {
		q.mu.Lock()
		q.lastPacketID = 0
		q.mu.Unlock()
		commandCount++
		correlationID := strconv.Itoa(commandCount)
		if err := sendTestCommand(must(f.Link("lamp")), correlationID); err != nil {
			t.Fatal(err)
		}
		packetID = lamp.exchangePackets(t, packets.Publish).PacketID
		lamp.publishMessage(t, "devices/lamp/rpc/response/"+correlationID, "{}", false)
		return packetID
	}
	firstID := sendCommand()
	secondID := sendCommand()
	if secondID == firstID {
		t.Errorf("packet id %d was reused before its PUBACK", firstID)
	}
	lamp.sendPackets(newPubackPacket(firstID))
	lamp.publishMessage(t, "devices/lamp/status", "the PUBACK has been handled", false)
	thirdID := sendCommand()
	if thirdID != firstID {
		t.Errorf("the packet id is %d, expected the released %d", thirdID, firstID)
	}
	_ = lamp.Close()
}
