package broker

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"math"
	"strings"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/trustedproxy"
	"github.com/twoway/twoway/internal/transport"
)

const (
	// maxReceiveMaximum bounds a connection's unacknowledged messages, whatever Receive Maximum it requests.
	// It is also the broker's own Receive Maximum.
	maxReceiveMaximum = 1024
	// maxRemainingLength is the largest packet body that MQTT can encode.
	maxRemainingLength = 1<<28 - 1
	// tlsHandshakeByte is the first byte that a TLS client sends.
	tlsHandshakeByte = 0x16
)

// runHandshake runs on its own goroutine, so that the reader goroutine keeps a small stack.
func (b *Broker) runHandshake(pending *pendingSocket, stream io.ReadWriteCloser) {
	socket := pending.Conn
	c := &conn{broker: b, socket: socket, stream: stream, connectedAt: time.Now()}
	c.enableSuspension()
	reader := c.acquireReader()
	_ = socket.SetDeadline(c.connectedAt.Add(b.ConnectTimeout))
	connect := newPacket(packets.Connect, 0)
	defer freePacket(connect)
	err := c.readConnect(reader, connect)
	if err == nil {
		err = c.acceptConnect(connect, reader, pending)
	}
	if err == nil {
		c.startReading(reader)
		return
	}
	defer b.Preauth.Remove(pending)
	if rejection, ok := errors.AsType[*ReasonError](err); ok {
		c.recordFailedLogin(connect, pending, rejection, err)
		c.rejectConnect(rejection)
	}
	c.closeStream()
}

func (c *conn) readConnect(reader *bufio.Reader, p *packets.Packet) error {
	if err := c.readProxyHeader(); err != nil {
		return err
	}
	if err := c.runTLSHandshake(); err != nil {
		return err
	}
	prefix, err := reader.Peek(1)
	if err != nil {
		return err
	}
	firstByte := prefix[0]
	if firstByte == tlsHandshakeByte {
		return NewReasonError(packets.ErrProtocolViolation,
			"the client sent a TLS handshake, but this port does not use TLS (mqtt.tls)")
	}
	if buffered, _ := reader.Peek(reader.Buffered()); trustedproxy.HasSignature(buffered) {
		return errUnexpectedProxyHeader
	}
	p.FixedHeader, err = readHeader(reader)
	switch {
	case err != nil:
		return err
	case p.FixedHeader.Type != packets.Connect:
		return NewReasonError(packets.ErrProtocolViolation, "the first packet is not an MQTT CONNECT")
	case p.FixedHeader.Remaining > c.broker.MaxConnect:
		return NewReasonError(packets.ErrPacketTooLarge,
			"the CONNECT is over %d bytes (mqtt.maxConnect)", c.broker.MaxConnect)
	}
	body, err := readBody(reader, p.FixedHeader.Remaining)
	if err != nil {
		return err
	}
	if err := decodePacket(p, body); err != nil {
		return err
	}
	if firstByte != packets.Connect<<4 && p.ProtocolVersion != mqtt31 {
		return newMalformedError("the flags of the CONNECT's fixed header are not 0")
	}
	c.version = p.ProtocolVersion
	return checkConnect(p)
}

// checkConnect is less strict than the packets library's validation, which rejects an empty password or will.
func checkConnect(p *packets.Packet) error {
	protocolName := string(p.Connect.ProtocolName)
	switch {
	case protocolNames[p.ProtocolVersion] == "" || (protocolName != "MQTT" && protocolName != "MQIsdp"):
		return NewReasonError(packets.ErrUnsupportedProtocolVersion, "the protocol is not MQTT 3.1, 3.1.1 or 5")
	case p.ReservedBit != 0 || p.Connect.WillQos > 2:
		return newMalformedError("the CONNECT flags are invalid")
	case p.Properties.AuthenticationMethod != "":
		return NewReasonError(packets.ErrBadAuthenticationMethod, "enhanced authentication is not supported")
	}
	return nil
}

// acceptConnect authenticates c and gives it a session. Once it has returned nil, only conn.close may close c.
func (c *conn) acceptConnect(connect *packets.Packet, reader *bufio.Reader, pending *pendingSocket) error {
	b := c.broker
	c.keepaliveTimeout = time.Duration(connect.Connect.Keepalive) * time.Second * 3 / 2
	c.maxUnacked = min(maxReceiveMaximum, cmp.Or(connect.Properties.ReceiveMaximum, maxReceiveMaximum))
	c.maxPacketSize = math.MaxInt32
	if maxSize := connect.Properties.MaximumPacketSize; maxSize > 0 {
		c.maxPacketSize = int32(min(maxSize, math.MaxInt32))
	}
	client, err := c.authenticateClient(&connect.Connect, pending)
	if err != nil {
		client.Device, err = c.enrollClient(connect, reader, pending, err)
	}
	if err != nil {
		return err
	}
	b.Preauth.Remove(pending)
	if client.key != nil {
		return b.applications.connectApplication(c, client.key, connect)
	}
	device := client.Device
	pending.deviceID = device.ID
	if device.Disabled {
		return NewReasonError(packets.ErrNotAuthorized, "%v", transport.NewDisabledError(device.ID))
	}
	return b.connectDevice(c, client.Login, connect)
}

// rejectConnect writes a CONNACK, unless the CONNECT was too malformed to reveal its protocol version.
func (c *conn) rejectConnect(rejection *ReasonError) {
	if c.version == 0 {
		return
	}
	p := newPacket(packets.Connack, c.version)
	p.ReasonCode = rejection.code.Code
	p.Properties.ReasonString = rejection.text
	if c.version != mqtt5 {
		switch rejection.code {
		case packets.ErrUnsupportedProtocolVersion:
			p.ReasonCode = packets.Err3UnsupportedProtocolVersion.Code
		case packets.ErrClientIdentifierNotValid:
			p.ReasonCode = packets.Err3ClientIdentifierNotValid.Code
		case packets.ErrServerUnavailable, packets.ErrQuotaExceeded:
			p.ReasonCode = packets.Err3ServerUnavailable.Code
		default:
			p.ReasonCode = packets.Err3NotAuthorized.Code
		}
	}
	_, _ = c.stream.Write(encodePacket(p, (*packets.Packet).ConnackEncode))
}

// encodeConnack returns the CONNACK that accepts connect. It includes sessionExpiry if the client requested another.
func (b *Broker) encodeConnack(connect *packets.Packet, isSessionPresent bool, sessionExpiry time.Duration) []byte {
	p := newPacket(packets.Connack, connect.ProtocolVersion)
	p.SessionPresent = isSessionPresent && connect.ProtocolVersion != mqtt31
	p.Properties.ReceiveMaximum = maxReceiveMaximum
	p.Properties.TopicAliasMaximum = maxInboundAliases
	p.Properties.MaximumPacketSize = uint32(min(b.getMaxPayloadSize()+maxHeaderBytes, maxRemainingLength))
	expirySeconds := uint32(min(sessionExpiry/time.Second, math.MaxUint32))
	if expirySeconds != connect.Properties.SessionExpiryInterval {
		p.Properties.SessionExpiryInterval = expirySeconds
		p.Properties.SessionExpiryIntervalFlag = true
	}
	if connect.Connect.ClientIdentifier == "" && connect.ProtocolVersion == mqtt5 {
		p.Properties.AssignedClientID = "auto-" + strings.ToLower(auth.NewSecret())
	}
	return encodePacket(p, (*packets.Packet).ConnackEncode)
}

// selectSessionExpiry returns how long the session of connect outlives its connection.
func (b *Broker) selectSessionExpiry(connect *packets.Packet) time.Duration {
	switch {
	case connect.Connect.ClientIdentifier == "":
		return 0
	case connect.ProtocolVersion == mqtt5:
		return min(b.SessionExpiry, time.Duration(connect.Properties.SessionExpiryInterval)*time.Second)
	case connect.Connect.Clean:
		return 0
	}
	return b.SessionExpiry
}
