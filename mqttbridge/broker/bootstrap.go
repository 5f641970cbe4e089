package broker

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// maxBootstrapPackets bounds the packets that one bootstrap connection may send.
const maxBootstrapPackets = 64

// BootstrapAPI is a request and response protocol for clients that have no credentials yet. Such a connection has no
// session and no will, never reaches the router, and counts in Options.Preauth until it is closed.
type BootstrapAPI struct {
	// AcceptsLogin selects the API for a client that has authenticated as neither a device nor a key.
	AcceptsLogin func(username, clientID string) bool
	// A PUBLISH on any topic but RequestTopic closes the connection. The response needs no subscription.
	RequestTopic, ResponseTopic string
	// HandleRequest may block until ctx ends. payload is smaller than Settings.MaxConnect.
	HandleRequest func(ctx context.Context, address string, payload []byte) (response []byte)
	// Timeout is how long after its CONNACK a connection is closed.
	Timeout time.Duration
}

// findBootstrapAPI returns the API that params select, or nil.
func (b *Broker) findBootstrapAPI(params *packets.ConnectParams) *BootstrapAPI {
	for _, api := range b.BootstrapAPIs {
		if api.AcceptsLogin(string(params.Username), params.ClientIdentifier) {
			return api
		}
	}
	return nil
}

// serveBootstrap accepts connect, and returns when c must be closed.
func (c *conn) serveBootstrap(
	api *BootstrapAPI, connect *packets.Packet, reader *bufio.Reader, pending *pendingSocket,
) {
	deadline := time.Now().Add(api.Timeout)
	_ = c.socket.SetDeadline(deadline)
	ctx, cancel := pending.newContext(deadline)
	defer cancel()
	_, err := c.stream.Write(c.broker.encodeConnack(connect, false, 0))
	if err == nil {
		err = c.runBootstrapLoop(ctx, api, reader)
	}
	reason, isViolation := errors.AsType[*ReasonError](err)
	if !isViolation {
		return
	}
	c.broker.logLimiter.Do(func() {
		c.broker.Log.Warn("closed an unauthenticated MQTT connection", "address", c.remoteAddress(), "reason", reason.text)
	})
	if c.version == mqtt5 {
		_, _ = c.stream.Write([]byte{packets.Disconnect << 4, 2, reason.code.Code, 0})
	}
}

// runBootstrapLoop handles packets, and returns the error that ends the connection.
func (c *conn) runBootstrapLoop(ctx context.Context, api *BootstrapAPI, reader *bufio.Reader) error {
	for range maxBootstrapPackets {
		response, err := c.handleBootstrapPacket(ctx, api, reader)
		if err == nil {
			_, err = c.stream.Write(response)
		}
		if err != nil {
			return err
		}
	}
	return NewReasonError(packets.ErrQuotaExceeded, "the client has sent %d packets", maxBootstrapPackets)
}

// handleBootstrapPacket reads one packet, and returns the encoded packets that respond to it.
func (c *conn) handleBootstrapPacket(ctx context.Context, api *BootstrapAPI, reader *bufio.Reader) ([]byte, error) {
	header, err := readHeader(reader)
	if err != nil {
		return nil, err
	}
	if header.Remaining > c.broker.MaxConnect {
		return nil, NewReasonError(packets.ErrPacketTooLarge,
			"the client sent a packet of over %d bytes (mqtt.maxConnect)", c.broker.MaxConnect)
	}
	body, err := readBody(reader, header.Remaining)
	if err != nil {
		return nil, err
	}
	p := newPacket(header.Type, c.version)
	defer freePacket(p)
	p.FixedHeader = header
	if err := decodePacket(p, body); err != nil {
		return nil, err
	}
	switch header.Type {
	case packets.Publish:
		return c.handleBootstrapPublish(ctx, api, p)
	case packets.Pubrel:
		return appendAck(nil, packets.Pubcomp, p.PacketID, c.version, nil), nil
	case packets.Subscribe:
		return api.encodeSuback(p), nil
	case packets.Unsubscribe:
		ack := newPacket(packets.Unsuback, c.version)
		ack.PacketID = p.PacketID
		ack.ReasonCodes = make([]byte, len(p.Filters))
		return encodePacket(ack, (*packets.Packet).UnsubackEncode), nil
	case packets.Pingreq:
		return []byte{packets.Pingresp << 4, 0}, nil
	case packets.Disconnect:
		return nil, io.EOF
	}
	return nil, NewReasonError(packets.ErrProtocolViolation,
		"the client sent an unexpected %s packet", packetNames[header.Type])
}

// handleBootstrapPublish returns the acknowledgement of p, followed by the response at QoS 0.
func (c *conn) handleBootstrapPublish(ctx context.Context, api *BootstrapAPI, p *packets.Packet) ([]byte, error) {
	if p.Properties.TopicAliasFlag {
		if err := c.resolveTopicAlias(p); err != nil {
			return nil, err
		}
	}
	if p.TopicName != api.RequestTopic {
		return nil, NewReasonError(packets.ErrNotAuthorized, "the client may publish only on %s", api.RequestTopic)
	}
	var buffer bytes.Buffer
	switch p.FixedHeader.Qos {
	case 1:
		buffer.Write(appendAck(nil, packets.Puback, p.PacketID, c.version, nil))
	case 2:
		buffer.Write(appendAck(nil, packets.Pubrec, p.PacketID, c.version, nil))
	}
	response := newPlainMessage(api.ResponseTopic, api.HandleRequest(ctx, c.remoteAddress(), p.Payload), 0)
	appendPublish(&buffer, newDelivery(response), c.version, nil, time.Now())
	return buffer.Bytes(), nil
}

// encodeSuback grants the filters of subscribe that equal api.ResponseTopic.
func (api *BootstrapAPI) encodeSuback(subscribe *packets.Packet) []byte {
	ack := newPacket(packets.Suback, subscribe.ProtocolVersion)
	ack.PacketID = subscribe.PacketID
	for _, request := range subscribe.Filters {
		code := packets.ErrUnspecifiedError.Code
		switch {
		case request.Filter == api.ResponseTopic:
			code = min(request.Qos, 1)
		case subscribe.ProtocolVersion == mqtt5:
			code = packets.ErrNotAuthorized.Code
		}
		ack.ReasonCodes = append(ack.ReasonCodes, code)
	}
	return encodePacket(ack, (*packets.Packet).SubackEncode)
}
