package broker

import (
	"bufio"
	"net"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

func waitForWriterExit(t *testing.T, c *conn) {
	t.Helper()
	q := &c.session.sendQueue
	waitUntil(t, "the writer has exited", func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return !c.hasWriter
	})
}

func TestStartingWriterDoesNotTimeOut(t *testing.T) {
	f := newFixture(t)
	f.resumeSession(t, 0, 0)
	c := f.getOnlyConn()
	q := &c.session.sendQueue
	waitForWriterExit(t, c)

	// The timer of a write that completed long ago fires between startWriterLocked and the new writer's fillBatch.
	q.mu.Lock()
	c.hasWriter = true
	if !c.writeStartedAt.IsZero() {
		c.writeStartedAt = c.writeStartedAt.Add(-f.AckTimeout)
	}
	q.mu.Unlock()
	if reason := q.checkWriteTimeout(c); reason != nil {
		t.Errorf("a healthy connection would be closed: %v", reason)
	}
	q.runWriteLoop(c)
}

// A resettableConn, once reset, fails each write and still returns its input, as Linux does after a TCP reset.
type resettableConn struct {
	net.Conn
	isReset atomic.Bool
}

func (c *resettableConn) Write(buffer []byte) (int, error) {
	if c.isReset.Load() {
		return 0, syscall.EPIPE
	}
	return c.Conn.Write(buffer)
}

func TestPacketsAreHandledAfterAFailedWrite(t *testing.T) {
	f := newFixture(t)
	serverSide, clientSide := net.Pipe()
	socket := &resettableConn{Conn: serverSide}
	f.startHandshake(socket, socket)
	lamp := &testClient{clientSide, mqtt5, bufio.NewReader(clientSide)}
	lamp.exchangePackets(t, packets.Connack, newConnectPacket(mqtt5, "lamp", "", ""))
	lamp.exchangePackets(t, packets.Suback, newSubscribePacket(lampRequestFilter, 1))
	c := f.getOnlyConn()
	app := f.connectClient(t, "app", testKey, "devices/lamp/telemetry")

	socket.isReset.Store(true)
	lamp.sendPackets(newPublishPacket("devices/lamp/telemetry", []byte("first"), 1))
	app.assertNextMessage(t, "first")
	lamp.sendPackets(newPublishPacket("devices/lamp/telemetry", []byte("second"), 0))
	app.assertNextMessage(t, "second") // so the PUBACK of the first has been queued
	waitForWriterExit(t, c)

	results := make(chan *rpc.Result, 1)
	f.calls.Start(&rpc.Request{ID: "1", Device: "lamp", Method: "get", Timeout: testTimeout},
		func(result *rpc.Result) { results <- result })
	lamp.sendPackets(newPublishPacket("devices/lamp/telemetry", []byte("third"), 0))
	app.assertNextMessage(t, "third")
	waitForWriterExit(t, c)
	_ = lamp.Close()
	if result := <-results; result.Delivery != rpc.NotSent || result.Err.Code != apierror.DeviceOffline {
		t.Errorf("a later call has the delivery %v and the error %v, expected not_sent and device_offline",
			result.Delivery, result.Err)
	}
}
