// Package wire defines the messages that cluster nodes exchange, their CBOR encoding, and their conversions from and to
// the types of other packages.
//
// Adjacent releases run side by side, so a receiver skips unknown message kinds and fields. A released kind or field
// number is never changed or reused. To add a kind or field, increment Version. If a node that skips the addition would
// behave incorrectly, for example by sending a different command, also raise MinVersion.
package wire

import (
	"bytes"
	"math"

	"github.com/fxamacker/cbor/v2"
)

const (
	// Version is the cluster protocol version of this release. It covers the messages and the data in Redis.
	// Version 0 stands for the release that had no protocol version.
	Version = 1
	// MinVersion is the oldest protocol version that this release can share a cluster with.
	MinVersion = 1
)

// Header starts a frame, which is the payload of one publish. The rest of the frame is a batch, a fragment of one, or
// empty. A batch is a sequence of CBOR values: the kind and the body of each message.
type Header struct {
	Sender  string `cbor:"1,keyasint,omitzero"`
	Version int    `cbor:"2,keyasint,omitzero"`
	// AckRequest is a position that the receiver returns as Ack once it has handled this frame.
	AckRequest uint64    `cbor:"3,keyasint,omitzero"`
	Ack        uint64    `cbor:"4,keyasint,omitzero"`
	Fragment   *Fragment `cbor:"5,keyasint,omitzero"`
}

// Fragment locates the bytes of a frame within a batch that spans several frames.
type Fragment struct {
	BatchID   uint64 `cbor:"1,keyasint,omitzero"`
	BatchSize int    `cbor:"2,keyasint,omitzero"`
	Offset    int    `cbor:"3,keyasint,omitzero"`
}

// Envelope is the body of an Endpoint's request or response.
type Envelope[T any] struct {
	RequestID uint64 `cbor:"1,keyasint,omitzero"`
	Body      T      `cbor:"2,keyasint,omitzero"`
}

var (
	// Strings are encoded as byte strings, because a topic or an id in an error detail may be invalid UTF-8.
	encoder, _ = cbor.EncOptions{String: cbor.StringToByteString, Time: cbor.TimeRFC3339Nano}.UserBufferEncMode()
	decoder, _ = cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed,
		ByteStringToTime:   cbor.ByteStringToTimeAllowed,
		MaxArrayElements:   math.MaxInt32,
	}.DecMode()
)

// Encode appends value to buffer.
func Encode(buffer *bytes.Buffer, value any) {
	if err := encoder.MarshalToBuffer(value, buffer); err != nil {
		panic(err) // every message type has a CBOR encoding
	}
}

// DecodeFirst decodes the first value of data into target, and returns the remaining bytes.
func DecodeFirst(data []byte, target any) (rest []byte, err error) {
	return decoder.UnmarshalFirst(data, target)
}

// SkipFirst returns the bytes after the first value of data.
func SkipFirst(data []byte) (rest []byte, err error) { return DecodeFirst(data, new(cbor.RawMessage)) }

// ConvertSlice applies convert to each element. A nil slice stays nil, and an empty one stays empty.
func ConvertSlice[From, To any](elements []From, convert func(From) To) []To {
	if elements == nil {
		return nil
	}
	converted := make([]To, len(elements))
	for i, element := range elements {
		converted[i] = convert(element)
	}
	return converted
}
