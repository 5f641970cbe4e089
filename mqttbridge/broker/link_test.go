package broker

import (
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

const lampRequestFilter = "devices/lamp/rpc/request/+"

func sendTestCommand(l rpc.Link, correlationID string) error {
	return l.Send(rpc.Command{
		Request: &rpc.Request{Method: "get"}, CorrelationID: correlationID,
		Deadline: time.Now().Add(time.Minute), Reporter: nopDeliveryReporter{},
	})
}

// A journaled command holds its link while it is being stored.
func TestEarlierLinkFollowsSubscriptionChanges(t *testing.T) {
	f := newFixture(t)
	lamp := f.connectClient(t, "lamp", "")
	lamp.exchangePackets(t, packets.Suback, newSubscribePacket(lampRequestFilter, 0))
	earlierLink := must(f.Link("lamp"))
	assertQoS := func(l rpc.Link, correlationID string, expected byte) {
		t.Helper()
		if err := sendTestCommand(l, correlationID); err != nil {
			t.Fatal(err)
		}
		if actual := lamp.exchangePackets(t, packets.Publish).FixedHeader.Qos; actual != expected {
			t.Errorf("command %s has QoS %d, expected %d", correlationID, actual, expected)
		}
	}
	assertQoS(earlierLink, "1", 0)

	lamp.exchangePackets(t, packets.Suback, newSubscribePacket("devices/lamp/rpc/#", 1))
	assertQoS(earlierLink, "2", 1)
	assertQoS(must(f.Link("lamp")), "3", 1)

	lamp.exchangePackets(t, packets.Unsuback, &packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Unsubscribe, Qos: 1}, PacketID: 1,
		Filters: packets.Subscriptions{{Filter: lampRequestFilter}, {Filter: "devices/lamp/rpc/#"}},
	})
	if err := sendTestCommand(earlierLink, "4"); err == nil || apierror.AsError(err).Code != apierror.DeviceOffline {
		t.Errorf("after the UNSUBACK the error is %v, expected device_offline", err)
	}
	_ = lamp.Close()
}
