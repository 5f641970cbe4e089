package tracecontext

import (
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/propagation"
)

// The names of the HTTP headers, and of the MQTT 5 user properties.
const (
	ParentName = "traceparent"
	StateName  = "tracestate"
)

// maxStateBytes is the size of a tracestate that W3C Trace Context asks a system to propagate.
const maxStateBytes = 512

// Parse returns nil unless traceparent is valid. It drops a tracestate that is invalid or over maxStateBytes. The
// result does not refer to the memory of its arguments.
func Parse(traceparent, tracestate string) *Context {
	if traceparent == "" {
		return nil
	}
	if len(tracestate) > maxStateBytes {
		tracestate = ""
	}
	unchecked := Context{Parent: traceparent, State: tracestate}
	return FromContext(unchecked.AttachTo(context.Background()))
}

// ParseHeader is Parse for the headers of a request. It allocates nothing without a traceparent.
func ParseHeader(header http.Header) *Context {
	return parseValues(header["Traceparent"], header["Tracestate"])
}

// ParseProperties is Parse for a list of MQTT 5 user properties. getPair returns the name and value of one.
func ParseProperties[P any](properties []P, getPair func(P) (name, value string)) *Context {
	var parents, states []string
	for _, property := range properties {
		switch name, value := getPair(property); name {
		case ParentName:
			parents = append(parents, value)
		case StateName:
			states = append(states, value)
		}
	}
	return parseValues(parents, states)
}

// parseValues treats a repeated traceparent as invalid, and a repeated tracestate as one list.
func parseValues(parents, states []string) *Context {
	if len(parents) != 1 {
		return nil
	}
	return Parse(parents[0], strings.Join(states, ","))
}

// FromContext returns the trace context of the OpenTelemetry span in ctx, or nil.
func FromContext(ctx context.Context) *Context {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	if carrier[ParentName] == "" {
		return nil
	}
	return &Context{Parent: carrier[ParentName], State: carrier[StateName]}
}

// AttachTo returns ctx with c as its remote OpenTelemetry span.
func (c *Context) AttachTo(ctx context.Context) context.Context {
	if c == nil {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{ParentName: c.Parent, StateName: c.State})
}

// VisitFields calls visit with the name and value of each header or user property that carries c.
func (c *Context) VisitFields(visit func(name, value string)) {
	if c == nil {
		return
	}
	visit(ParentName, c.Parent)
	if c.State != "" {
		visit(StateName, c.State)
	}
}
