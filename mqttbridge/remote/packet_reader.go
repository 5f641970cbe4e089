package remote

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/twoway/twoway/internal/base/timeutil"
)

// A packetReader passes on a stream of MQTT packets, and discards each one over maxPacket bytes. MQTT 3.1.1 cannot
// announce a limit to the broker, and its client library would close the connection, after every reconnect if the
// message is retained.
type packetReader struct {
	source      *bufio.Reader
	maxPacket   int
	unreadBytes int    // of the current packet
	substitute  []byte // the unread part of the packet that replaces a discarded one
	hasReceived atomic.Bool
	// publishCount is the PUBLISH packets passed on, and handledCount those that the client library has delivered.
	publishCount, handledCount atomic.Int64
}

const maxRemainingLengthBytes = 4

var errMalformedLength = errors.New("the broker sent a packet with a malformed Remaining Length")

func (r *packetReader) Read(buffer []byte) (int, error) {
	for r.unreadBytes == 0 && len(r.substitute) == 0 {
		headerBytes, bodyBytes, err := r.peekPacketSize()
		if err != nil {
			return 0, err
		}
		r.hasReceived.Store(true)
		if headerBytes+bodyBytes <= r.maxPacket {
			r.unreadBytes = headerBytes + bodyBytes
			r.countPublish()
		} else if err := r.discardPacket(headerBytes, bodyBytes); err != nil {
			return 0, err
		}
	}
	if len(r.substitute) > 0 {
		count := copy(buffer, r.substitute)
		r.substitute = r.substitute[count:]
		return count, nil
	}
	count, err := r.source.Read(buffer[:min(len(buffer), r.unreadBytes)])
	r.unreadBytes -= count
	return count, err
}

// discardPacket replaces a PUBLISH at QoS 1 with one on unusedTopic, which the client library acknowledges. Otherwise
// it would occupy one of the broker's in-flight slots until the connection ends.
func (r *packetReader) discardPacket(headerBytes, bodyBytes int) error {
	const publishAtQoS1, typeAndQoSMask = packets.Publish<<4 | 0x02, 0xF6
	const lengthBytes, packetIDBytes = 2, 2
	unreadBytes := headerBytes + bodyBytes
	prefix, _ := r.source.Peek(headerBytes + lengthBytes) // Discard repeats an error
	if len(prefix) == headerBytes+lengthBytes && prefix[0]&typeAndQoSMask == publishAtQoS1 {
		packetIDOffset := len(prefix) + int(binary.BigEndian.Uint16(prefix[headerBytes:]))
		if packetIDOffset+packetIDBytes > unreadBytes {
			return errMalformedLength
		}
		if _, err := r.source.Discard(packetIDOffset); err != nil {
			return err
		}
		unreadBytes -= packetIDOffset
		packetID, err := r.source.Peek(packetIDBytes)
		if err != nil {
			return err
		}
		// The last byte is the empty properties in MQTT 5, and the payload in MQTT 3.1.1.
		body := slices.Concat([]byte{0, byte(len(unusedTopic))}, []byte(unusedTopic), packetID, []byte{0})
		r.substitute = append([]byte{publishAtQoS1, byte(len(body))}, body...)
		r.publishCount.Add(1)
	}
	_, err := r.source.Discard(unreadBytes)
	return err
}

func (r *packetReader) countPublish() {
	if header, _ := r.source.Peek(1); header[0]>>4 == packets.Publish {
		r.publishCount.Add(1)
	}
}

// waitUntilHandled returns once every message read so far has been handled, or ctx has ended. Both client libraries
// deliver messages on another goroutine than acknowledgements, which can therefore overtake them.
func (r *packetReader) waitUntilHandled(ctx context.Context) {
	for readCount := r.publishCount.Load(); r.handledCount.Load() < readCount && ctx.Err() == nil; {
		timeutil.Sleep(ctx, time.Millisecond)
	}
}

// peekPacketSize returns the size of the next packet's fixed header, and its Remaining Length.
func (r *packetReader) peekPacketSize() (headerBytes, bodyBytes int, err error) {
	for headerBytes := 2; headerBytes <= 1+maxRemainingLengthBytes; headerBytes++ {
		header, err := r.source.Peek(headerBytes)
		if err != nil {
			return 0, 0, err
		}
		if remainingLength, count := binary.Uvarint(header[1:]); count > 0 {
			return headerBytes, int(remainingLength), nil
		}
	}
	return 0, 0, errMalformedLength
}
