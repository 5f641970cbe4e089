package broker

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/mochi-mqtt/server/v2/packets"
)

// ReasonError is why a packet was rejected or a connection was closed. The client gets its MQTT reason code, and the
// diagnosis its text.
type ReasonError struct {
	code packets.Code
	text string
	// suppressWill is set if the client disconnected normally, or is not at fault and has not gone offline.
	suppressWill bool
}

// NewReasonError returns an error with code and a formatted text.
func NewReasonError(code packets.Code, format string, args ...any) *ReasonError {
	return &ReasonError{code: code, text: fmt.Sprintf(format, args...)}
}

func (e *ReasonError) Error() string { return e.text }

var (
	errShutdown  = &ReasonError{packets.ErrServerShuttingDown, "the gateway shut down", false}
	errTakenOver = &ReasonError{packets.ErrSessionTakenOver, "a newer connection replaced this one", true}

	errNormalDisconnect = &ReasonError{text: "the client sent DISCONNECT", suppressWill: true}
)

func newMalformedError(cause string) *ReasonError {
	return NewReasonError(packets.ErrMalformedPacket, "the client sent a malformed packet (%s)", cause)
}

// toReasonError converts the error of a read or write.
func toReasonError(err error) *ReasonError {
	if reason, ok := errors.AsType[*ReasonError](err); ok {
		return reason
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &ReasonError{text: "the client closed the connection without a DISCONNECT"}
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		err = opErr.Err
	}
	return &ReasonError{text: "the connection failed: " + err.Error()}
}
