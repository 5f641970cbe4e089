package broker

import (
	"strings"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"
)

func (f *fixture) publishNews(payload string) {
	_ = f.router.publish(newPlainMessage("news", []byte(payload), 1), nil, "test")
}

func TestFailedWriteOfSupersededConnectionKeepsSessionMessages(t *testing.T) {
	f := newFixture(t)
	superseded := f.resumeSession(t, 60, 0)
	superseded.exchangePackets(t, packets.Suback, newSubscribePacket("news", 1))
	supersededConn := f.getOnlyConn()
	f.publishNews("first")
	superseded.exchangePackets(t, packets.Publish)
	largePayload := strings.Repeat("x", 32<<10)
	f.publishNews(largePayload)
	must(superseded.reader.Peek(1)) // the write has begun, and cannot complete

	resumed := f.resumeSession(t, 0, 1)
	first := resumed.exchangePackets(t, packets.Publish)
	_ = superseded.Close()
	waitForWriterExit(t, supersededConn)
	resumed.sendPackets(newPubackPacket(first.PacketID))
	resumed.assertNextMessage(t, largePayload)
}

func TestSessionResumedDuringCloseRetransmitsUnacknowledgedMessages(t *testing.T) {
	f := newFixture(t)
	superseded := f.resumeSession(t, 60, 0)
	superseded.exchangePackets(t, packets.Suback, newSubscribePacket("news", 1))
	f.publishNews("first")
	superseded.exchangePackets(t, packets.Publish)
	supersededConn := f.getOnlyConn()
	supersededConn.session.client.handleDisconnect(supersededConn, errTakenOver) // the first step of conn.close

	resumed := f.resumeSession(t, 60, 0)
	f.publishNews("second")
	resumed.assertNextMessage(t, "first")
}

// A blockingClient blocks conn.close until unblocked is closed.
type blockingClient struct {
	clientHandler
	entered, unblocked chan struct{}
}

func (b *blockingClient) handleDisconnect(c *conn, reason *ReasonError) bool {
	close(b.entered)
	<-b.unblocked
	return b.clientHandler.handleDisconnect(c, reason)
}

func TestSecondCloseWaitsForFirst(t *testing.T) {
	f := newFixture(t)
	f.resumeSession(t, 0, 0)
	c := f.getOnlyConn()
	client := &blockingClient{c.session.client, make(chan struct{}), make(chan struct{})}
	c.session.client = client
	go c.close(errTakenOver)
	<-client.entered

	go close(client.unblocked)
	c.close(errShutdown)
	if f.getOnlyConn() != nil {
		t.Error("the connection is still registered")
	}
}
