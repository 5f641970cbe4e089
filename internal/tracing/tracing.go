// Package tracing exports the spans of calls with OTLP, as the OTEL_* environment variables configure it. Propagation
// does not depend on it; see tracecontext.
package tracing

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	scopeName = "github.com/twoway/twoway"
	// flushTimeout is how long a shutdown waits for the collector.
	flushTimeout = 2 * time.Second
)

// Options describe the node.
type Options struct {
	Version, NodeName string
	Log               *slog.Logger
}

// Tracer creates spans. A nil *Tracer means that export is off, and its methods accept that. None but Close blocks:
// the SDK drops the spans that exceed its queue.
type Tracer struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
	log      *slog.Logger
}

// Open returns nil, nil unless the environment names an endpoint or an exporter. It does not connect to the collector.
func Open(ctx context.Context, options Options) (*Tracer, error) {
	isEnabled, err := isExportEnabled()
	if !isEnabled {
		return nil, err
	}
	if err := validateEnvironment(); err != nil {
		return nil, err
	}
	diagnostics := installDiagnostics(options.Log)
	nodeResource, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", "twoway"),
		attribute.String("service.version", options.Version),
		attribute.String("service.instance.id", options.NodeName),
	), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES is invalid: %w", err)
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(nodeResource), sdktrace.WithBatcher(exporter))
	t := &Tracer{provider: provider, tracer: provider.Tracer(scopeName), log: options.Log}
	if err := diagnostics.endStartup(); err != nil {
		t.Close()
		return nil, fmt.Errorf("an OTEL_* variable is invalid: %w", err)
	}
	return t, nil
}

// CheckEnvironment returns the error of Open.
func CheckEnvironment() error {
	t, err := Open(context.Background(), Options{Log: slog.New(slog.DiscardHandler)})
	t.Close()
	return err
}

// Close exports the queued spans, for at most flushTimeout.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		t.log.Warn("the last spans were not exported", "error", err)
	}
}
