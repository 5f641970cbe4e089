package wire

import "github.com/twoway/twoway/internal/base/tracecontext"

// Trace is a tracecontext.Context.
type Trace struct {
	Parent string `cbor:"1,keyasint,omitzero"`
	State  string `cbor:"2,keyasint,omitzero"`
}

func fromTrace(c *tracecontext.Context) *Trace { return (*Trace)(c) }

func toTrace(t *Trace) *tracecontext.Context { return (*tracecontext.Context)(t) }
