package wire

import (
	"time"

	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// ForwardedProgress carries the progress of a ForwardedCall to its origin.
type ForwardedProgress struct {
	ForwardID uint64         `cbor:"1,keyasint,omitzero"`
	Event     *ProgressEvent `cbor:"2,keyasint,omitzero"`
}

// ProgressEvent is a record.ProgressEvent.
type ProgressEvent struct {
	ID       string    `cbor:"1,keyasint,omitzero"`
	Device   string    `cbor:"2,keyasint,omitzero"`
	Method   string    `cbor:"3,keyasint,omitzero"`
	Progress *Progress `cbor:"4,keyasint,omitzero"`
}

// FromProgressEvent converts e, which may be nil.
func FromProgressEvent(e *record.ProgressEvent) *ProgressEvent {
	if e == nil {
		return nil
	}
	return &ProgressEvent{ID: e.ID, Device: e.Device, Method: e.Method, Progress: fromProgress(e.Progress)}
}

// ToProgressEvent is the inverse of FromProgressEvent.
func ToProgressEvent(e *ProgressEvent) *record.ProgressEvent {
	if e == nil {
		return nil
	}
	return &record.ProgressEvent{ID: e.ID, Device: e.Device, Method: e.Method, Progress: toProgress(e.Progress)}
}

// Progress is an rpc.Progress.
type Progress struct {
	Body   []byte    `cbor:"1,keyasint,omitzero"`
	IsJSON bool      `cbor:"2,keyasint,omitzero"`
	At     time.Time `cbor:"3,keyasint,omitzero"`
}

func fromProgress(p *rpc.Progress) *Progress {
	if p == nil {
		return nil
	}
	return &Progress{Body: p.Body, IsJSON: p.JSON, At: p.At}
}

func toProgress(p *Progress) *rpc.Progress {
	if p == nil {
		return nil
	}
	return &rpc.Progress{Body: p.Body, JSON: p.IsJSON, At: p.At}
}
