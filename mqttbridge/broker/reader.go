package broker

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/base/netpoll"
)

const (
	// readBufferSize fits a typical reply with its PUBACK. A larger packet is read directly into its own slice.
	readBufferSize = 2 << 10
	// maxHeaderBytes is what a PUBLISH may need in addition to its payload.
	maxHeaderBytes = 16 << 10
	// typicalHeaderBytes is the most that a payload keeps alive of the rest of its packet.
	typicalHeaderBytes = 256
	// maxDiscardFactor times the size limit is the largest PUBLISH that is discarded without closing the connection.
	maxDiscardFactor = 16
)

// readerPool lets a suspended connection hold no buffer.
var readerPool = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readBufferSize) }}

func (c *conn) acquireReader() *bufio.Reader {
	reader := readerPool.Get().(*bufio.Reader)
	reader.Reset(c)
	return reader
}

// Read implements io.Reader. Each part of a packet that arrives slowly restarts the keepalive timeout.
func (c *conn) Read(buffer []byte) (int, error) {
	n, err := c.stream.Read(buffer)
	if n > 0 {
		c.lastReadAt.Store(int64(time.Since(c.connectedAt)))
	}
	return n, err
}

func (c *conn) idleDuration() time.Duration {
	return time.Since(c.connectedAt) - time.Duration(c.lastReadAt.Load())
}

func (c *conn) lastPacketAt() time.Time {
	return time.Now().Add(-c.idleDuration()).UTC().Truncate(time.Millisecond)
}

// startReading counts c in Broker.readers until it is closed, including the time for which it is suspended.
func (c *conn) startReading(reader *bufio.Reader) {
	c.clearHandshakeDeadline()
	if c.keepaliveTimeout > 0 {
		c.checkKeepalive()
	}
	c.broker.readers.Add(1)
	go c.runReadLoop(reader)
}

// clearHandshakeDeadline keeps the write deadline of a connection that is already closing, without which
// its last write could block indefinitely.
func (c *conn) clearHandshakeDeadline() {
	q := &c.session.sendQueue
	q.mu.Lock()
	defer q.mu.Unlock()
	if !c.isClosing {
		_ = c.socket.SetDeadline(time.Time{})
	}
}

// runReadLoop handles packets until c is closed or suspended.
func (c *conn) runReadLoop(reader *bufio.Reader) {
	defer func() {
		reader.Reset(nil)
		readerPool.Put(reader)
	}()
	for !c.isClosed.Load() {
		err := c.peekPacket(reader)
		if errors.Is(err, netpoll.ErrWouldBlock) {
			if tlsConn, isTLS := c.stream.(*tls.Conn); isTLS {
				releaseTLSBuffers(tlsConn)
			}
			isSuspended := !c.isClosed.Load() && c.suspendable.TrySuspend()
			if isSuspended {
				return
			}
			continue
		}
		if err == nil {
			err = c.readPacket(reader)
		}
		if err != nil {
			c.tasks.wait() // the packets before a DISCONNECT or the end of the stream still take effect
			c.closeFromReader(toReasonError(err))
		}
	}
	c.tasks.wait()
	c.broker.readers.Done()
}

// enableSuspension does nothing for a WebSocket, whose library ends the connection when a read fails.
func (c *conn) enableSuspension() {
	socket, isSuspendable := c.socket.(*netpoll.Conn)
	if _, isWebSocket := c.stream.(*webSocketStream); isSuspendable && !isWebSocket {
		c.suspendable = socket
		socket.SetResume(func() { c.runReadLoop(c.acquireReader()) })
	}
}

// peekPacket returns netpoll.ErrWouldBlock if the reader can be suspended because no packet has begun.
func (c *conn) peekPacket(reader *bufio.Reader) error {
	if c.suspendable == nil || reader.Buffered() > 0 {
		return nil
	}
	c.suspendable.SetReadNonBlocking(true)
	_, err := reader.Peek(1)
	c.suspendable.SetReadNonBlocking(false)
	return err
}

func (c *conn) closeFromReader(reason *ReasonError) {
	q := &c.session.sendQueue
	q.mu.Lock()
	c.mustDrain = c.sendsDisconnect(reason)
	q.mu.Unlock()
	c.close(reason)
}

func (b *Broker) getMaxPayloadSize() int { return max(b.MaxMessage, b.Bridge.MaxReply) }

// readPacket reads and handles one packet. An oversized PUBLISH is truncated, because its first part identifies the
// call that it replies to.
func (c *conn) readPacket(reader *bufio.Reader) error {
	header, err := readHeader(reader)
	if err != nil {
		return err
	}
	maxPayloadSize := c.broker.getMaxPayloadSize()
	maxBodySize := maxPayloadSize + maxHeaderBytes
	bodySize := header.Remaining
	if bodySize > maxBodySize {
		if header.Type != packets.Publish {
			return newPacketTooLargeError(header.Remaining, maxBodySize)
		}
		bodySize = min(maxBodySize, maxPreallocatedBytes)
	}
	if header.Remaining > maxHeaderBytes {
		release, err := c.reserveReceiveBudget(min(header.Remaining, maxBodySize))
		if err != nil {
			return err
		}
		defer release()
	}
	unreadBytes := header.Remaining - bodySize
	body, err := readBody(reader, bodySize)
	if err != nil || c.isClosed.Load() {
		return err
	}
	p := newPacket(header.Type, c.version)
	defer freePacket(p)
	p.FixedHeader = header
	if err := decodePacket(p, body); err != nil {
		return err
	}
	if unreadBytes > 0 && len(p.Payload)+unreadBytes <= maxPayloadSize { // only its properties are oversized
		remainder, err := readBody(reader, unreadBytes)
		if err != nil || c.isClosed.Load() {
			return err
		}
		p.Payload = append(p.Payload, remainder...)
		unreadBytes = 0
	}
	// A record's memory is accounted by its reply's payload, which must therefore not keep a large header alive.
	if len(body)-len(p.Payload) > typicalHeaderBytes {
		p.Payload = bytes.Clone(p.Payload)
	}
	if err := c.handlePacket(p, unreadBytes); err != nil || unreadBytes == 0 {
		return err
	}
	if header.Remaining > maxDiscardFactor*maxBodySize {
		return newPacketTooLargeError(header.Remaining, maxBodySize)
	}
	_, err = io.CopyN(io.Discard, reader, int64(unreadBytes))
	return err
}

func newPacketTooLargeError(size, maxSize int) *ReasonError {
	return NewReasonError(packets.ErrPacketTooLarge,
		"the client sent a packet of %d bytes, over the limit of %d (mqtt.maxMessage and headers)", size, maxSize)
}

// checkKeepalive runs once in each keepalive period, so that a packet resets no timer.
func (c *conn) checkKeepalive() {
	remaining := c.keepaliveTimeout - c.idleDuration()
	if remaining <= 0 {
		c.close(NewReasonError(packets.ErrKeepAliveTimeout,
			"the client sent no packet for %v, 1.5 times its keepalive", c.keepaliveTimeout))
		return
	}
	q := &c.session.sendQueue
	q.mu.Lock()
	defer q.mu.Unlock()
	if !c.isClosing {
		c.keepaliveTimer = time.AfterFunc(remaining, c.checkKeepalive)
	}
}
