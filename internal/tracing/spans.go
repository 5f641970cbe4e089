package tracing

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// This file sets every attribute of every span. None may hold params, a reply, a secret, or the detail of an error,
// which can quote them.

// StartCall starts the span of a caller's request, and makes it the parent in request.Trace. It returns a callback
// that ends the span and then calls done.
func (t *Tracer) StartCall(request *record.CallRequest, done func(record.CallResult)) func(record.CallResult) {
	if t == nil {
		return done
	}
	name := "twoway"
	if request.OneWay {
		name = "oneway"
	}
	ctx, span := t.tracer.Start(request.Trace.AttachTo(context.Background()), name,
		trace.WithSpanKind(trace.SpanKindServer))
	request.Trace = tracecontext.FromContext(ctx)
	if !span.IsRecording() {
		return done
	}
	if request.Job != "" {
		span.SetAttributes(attribute.String("twoway.job", request.Job))
	}
	return func(result record.CallResult) {
		describeRecord(span, result.Record)
		if result.Replayed {
			span.SetAttributes(attribute.Bool("twoway.replayed", true))
			span.AddLink(trace.LinkFromContext(result.GetTrace().AttachTo(context.Background())))
		}
		span.End()
		done(result)
	}
}

// StartInbound starts the span of a device's call to a handler, and makes it the parent in the trace context of r.
// Call end once r is final.
func (t *Tracer) StartInbound(r *record.Record) (end func()) {
	if t == nil {
		return func() {}
	}
	ctx, span := t.tracer.Start(r.GetTrace().AttachTo(context.Background()), "inbound",
		trace.WithSpanKind(trace.SpanKindClient))
	r.SetTrace(tracecontext.FromContext(ctx))
	return func() {
		describeRecord(span, r)
		span.End()
	}
}

// ExportPhases implements rpc.PhaseExporter. The last phase that the call has reached gets its error.
func (t *Tracer) ExportPhases(result *rpc.Result, deliveredAt time.Time) {
	parent, isSampled := t.resolveParent(result.Request.Trace)
	if !isSampled {
		return
	}
	type phase struct {
		name  string
		start time.Time
	}
	phases := []phase{{"queue", result.StartedAt}}
	if result.Delivery != rpc.NotSent {
		phases = append(phases, phase{"send", result.SentAt})
		switch {
		case result.Request.OneWay:
		case !deliveredAt.IsZero():
			phases = append(phases, phase{"reply", clampTime(deliveredAt, result.SentAt, result.EndedAt)})
		case result.Delivery == rpc.Acknowledged: // the reply or progress has preceded the transport's report
			phases = append(phases, phase{"reply", result.SentAt})
		}
	}
	for i, p := range phases {
		_, span := t.tracer.Start(parent, p.name, trace.WithTimestamp(p.start))
		span.SetAttributes(listCallAttributes(result.Request.ID, result.Request.Device, result.Request.Method)...)
		end := result.EndedAt
		if i+1 < len(phases) {
			end = phases[i+1].start
		} else {
			setOutcome(span, result.Delivery, result.Err)
		}
		span.End(trace.WithTimestamp(end))
	}
}

func clampTime(at, earliest, latest time.Time) time.Time {
	if at.Before(earliest) {
		return earliest
	}
	if at.After(latest) {
		return latest
	}
	return at
}

// ExportRecordEnd exports the results that come after the span of the caller's request has ended. It is a listener of
// record.Tracker.OnFinal.
func (t *Tracer) ExportRecordEnd(r *record.Record) {
	if !r.Late && !r.IsPersistent() {
		return
	}
	parent, isSampled := t.resolveParent(r.GetTrace())
	if !isSampled {
		return
	}
	var span trace.Span
	if r.Late {
		_, span = t.tracer.Start(parent, "late reply", trace.WithTimestamp(r.EndedAt))
	} else {
		_, span = t.tracer.Start(parent, "persistent", trace.WithTimestamp(r.CreatedAt))
		span.SetAttributes(attribute.Int("twoway.attempts", r.Attempts))
	}
	describeRecord(span, r)
	span.End(trace.WithTimestamp(r.EndedAt))
}

// resolveParent returns the context for the children of a call's span, and whether that span is sampled.
func (t *Tracer) resolveParent(callTrace *tracecontext.Context) (parent context.Context, isSampled bool) {
	if t == nil {
		return nil, false
	}
	parent = callTrace.AttachTo(context.Background())
	return parent, trace.SpanContextFromContext(parent).IsSampled()
}

func describeRecord(span trace.Span, r *record.Record) {
	span.SetAttributes(listCallAttributes(r.ID, r.Device, r.Method)...)
	span.SetAttributes(attribute.String("twoway.state", string(r.State)))
	if r.Key != "" {
		span.SetAttributes(attribute.String("twoway.key", r.Key))
	}
	setOutcome(span, r.Delivery, r.Err)
}

func listCallAttributes(transactionID, device, method string) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("twoway.transaction_id", transactionID),
		attribute.String("twoway.device", sanitizeText(device)),
		attribute.String("twoway.method", sanitizeText(method)),
	}
}

func setOutcome(span trace.Span, delivery rpc.Delivery, err *apierror.Error) {
	span.SetAttributes(attribute.String("twoway.delivery", string(delivery)))
	if err != nil {
		span.SetAttributes(attribute.String("error.type", string(err.Code)))
		span.SetStatus(codes.Error, string(err.Code))
	}
}

// sanitizeText returns a bounded copy of a caller's text. Invalid UTF-8 would fail the export of a whole batch.
func sanitizeText(text string) string {
	const maxBytes = 256
	return strings.ToValidUTF8(strings.Clone(text[:min(len(text), maxBytes)]), "?")
}
