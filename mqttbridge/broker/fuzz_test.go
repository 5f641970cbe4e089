package broker

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// MQTT encodes a length like encoding/binary's varint, in at most four bytes.
func FuzzFraming(f *testing.F) {
	seeds := []string{
		"", "\x30", "\x30\x00", "\x30\x03abcdef", "\x30\x80\x00", "\x30\xff\xff\xff\x7fa", "\x30\x80\x80\x80\x80\x00",
		"\x8a\x01a",
	}
	for _, seed := range seeds {
		f.Add([]byte(seed), uint32(0))
	}
	f.Add([]byte("\x30\x81\x80\x48"), uint32(9*maxPreallocatedBytes+1))
	f.Fuzz(func(t *testing.T, prefix []byte, paddingSize uint32) {
		padding := strings.Repeat("0123456", int(paddingSize%(10*maxPreallocatedBytes))/7+1)
		stream := append(bytes.Clone(prefix), padding...)
		reader := bufio.NewReaderSize(bytes.NewReader(stream), readBufferSize)
		header, err := readHeader(reader)
		length, digitCount := binary.Uvarint(stream[1:])
		isValidLength := digitCount > 0 && digitCount <= 4
		if err != nil {
			if isValidLength && new(packets.FixedHeader).Decode(stream[0]) == nil {
				t.Fatalf("a valid header was rejected: %v", err)
			}
			return
		}
		if !isValidLength || header.Remaining != int(length) || header.Type != stream[0]>>4 {
			t.Fatalf("decoded %+v for a length of %d in %d bytes", header, length, digitCount)
		}
		remainder := stream[1+digitCount:]
		body, err := readBody(reader, header.Remaining)
		isComplete := len(remainder) >= header.Remaining
		if isComplete != (err == nil) || (isComplete && !bytes.Equal(body, remainder[:length])) {
			t.Fatalf("read %d of %d bytes with the error %v, and %d were available", len(body), length, err, len(remainder))
		}
	})
}

// For any input, the broker sends nothing malformed, restricts a device to its topics, and leaks nothing.
func FuzzPackets(f *testing.F) {
	var connects [][]byte // for each version: a device's, an application's, and none
	versions := []byte{mqtt31, mqtt311, mqtt5}
	for _, version := range versions {
		deviceConnect := newConnectPacket(version, "lamp", "", "c")
		setWill(deviceConnect, "devices/lamp/status", "")
		deviceConnect.Connect.WillRetain = true
		appConnect := newConnectPacket(version, "app", testKey, "c")
		firstIndex := uint8(len(connects))
		connects = append(connects, encodePackets(version, deviceConnect), encodePackets(version, appConnect), nil)

		retained := newPublishPacket("devices/lamp/state", []byte("on"), 2)
		retained.FixedHeader.Retain = true
		retained.Properties = packets.Properties{
			MessageExpiryInterval: 5, ContentType: "text/plain", User: []packets.UserProperty{{Key: "k", Val: "v"}},
		}
		seed := encodePackets(version,
			newSubscribePacket("devices/lamp/#", 1), newSubscribePacket("$share/g/#", 0), retained, newPubackPacket(1),
			newPublishPacket("devices/lamp/rpc/response/1", []byte("{}"), 1),
			newPublishPacket("devices/fan/state", make([]byte, 100), 0),
			newPublishPacket("v1/devices/me/rpc/request/1", []byte(`{"method":"getSessionLimits"}`), 1))
		seed = append(seed, "\x62\x02\x00\x01\xc0\x00\xa2\x06\x00\x01\x00\x00\x01#\xe0\x07\x04\x05\x11\x00\x00\x00\x00"...)
		f.Add(firstIndex, seed)
		f.Add(firstIndex+1, seed)
		f.Add(firstIndex+2, append(encodePackets(version, deviceConnect), seed...))
		f.Add(firstIndex, []byte("\x82\x06\x00\x01\x00\x00\x01a"))
	}
	settings := DefaultSettings()
	settings.MaxMessage = 64
	settings.MaxSubscriptions = 3
	node := newFixtureWith(f, fixtureOptions{settings: settings})
	node.persistence.pollers.stopTasks() // each run inspects and empties the retained table
	node.persistence.writers.stopTasks()

	f.Fuzz(func(t *testing.T, connectSelector uint8, stream []byte) {
		index := int(connectSelector) % len(connects)
		isDevice := index%3 == 0
		c := node.dialClient(versions[index/3])
		go func() {
			_, _ = c.Write(append(bytes.Clone(connects[index]), stream...))
			_ = c.Close()
		}()
		if connects[index] == nil { // the protocol version of the responses is unknown
			_, _ = c.reader.WriteTo(io.Discard)
		}
		for p := c.readPacket(); p != nil; p = c.readPacket() {
			isOwnTopic := strings.HasPrefix(p.TopicName+"/", "devices/lamp/") || profile.IsThingsBoardTopic(p.TopicName)
			if isDevice && p.TopicName != "" && !isOwnTopic {
				t.Errorf("the device received a message on %s", p.TopicName)
			}
		}
		node.readers.Wait()
		node.wills.flushAllWills()
		node.writers.Wait()
		node.applications.endAllSessions(errShutdown)
		node.assertNoLeaks(t)
		r := node.router
		for _, m := range r.retained.index.Match("#") {
			r.retained.deleteMessage(m)
		}
		clear(r.retained.unsavedTopics)
		r.retained.removeExpired(time.Now().Add(2 * tombstoneTTL))
		if r.retained.totalBytes != 0 || len(r.retained.publishers) != 0 {
			t.Errorf("%d retained bytes remain: %v", r.retained.totalBytes, r.retained.publishers)
		}
	})
}

// For any payload of ThingsBoard's gateway API, the broker sends a PUBACK and links no device of another owner.
func FuzzGatewayMessages(f *testing.F) {
	actions := []string{"connect", "disconnect", "rpc", "telemetry", "attributes", "attributes/request", "claim"}
	seeds := []string{
		`{"device":"meter","id":1,"data":{}}`, `{"device":"lamp"}`, `{"meter":[],"lamp":[],"a/b":1}`, "[", "",
	}
	for index := range actions {
		for _, seed := range seeds {
			f.Add(uint8(index), []byte(seed))
		}
	}
	settings := DefaultSettings()
	settings.MaxSubDevices = 8
	node := newFixtureWith(f, fixtureOptions{settings: settings})
	node.registerDevice(f, registry.DeviceChange{ID: "gateway", Gateway: new(true)})

	f.Fuzz(func(t *testing.T, actionSelector uint8, payload []byte) {
		gateway := node.connectClient(t, "gateway", "")
		defer func() { _ = gateway.Close() }()
		gateway.sendPackets(newPublishPacket("v1/gateway/"+actions[int(actionSelector)%len(actions)], payload, 1))
		p := gateway.readPacket()
		if p != nil && p.FixedHeader.Type == packets.Publish { // the response to an attribute request
			p = gateway.readPacket()
		}
		if p == nil || p.FixedHeader.Type != packets.Puback {
			t.Fatalf("received %+v, expected a PUBACK", p)
		}
		for _, deviceID := range testDeviceIDs {
			if node.Bridge.IsOnline(deviceID) {
				t.Errorf("the gateway linked %s, which is not its sub-device", deviceID)
			}
		}
	})
}
