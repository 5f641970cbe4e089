package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A collector is an OTLP receiver on loopback. Start it before the gateway, so that it stops after the gateway.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	t   testing.TB
	url string

	mu         sync.Mutex
	spans      []*exportedSpan
	encoded    []byte      // every request
	lastHeader http.Header // of OTLP/HTTP
}

type exportedSpan struct {
	*tracepb.Span
	traceID, spanID, parentID string
	attributes                map[string]string // the string attributes of the span and of its resource
}

func startCollector(t testing.TB) *collector {
	c := &collector{t: t}
	server := httptest.NewServer(http.HandlerFunc(c.handleExport))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func startGRPCCollector(t testing.TB) *collector {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	c := &collector{t: t, url: "http://" + listener.Addr().String()}
	server := grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return c
}

func (c *collector) handleExport(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the test has killed the gateway
	}
	var request collectorpb.ExportTraceServiceRequest
	if err := proto.Unmarshal(body, &request); err != nil || r.URL.Path != "/v1/traces" {
		c.t.Errorf("the collector received an invalid request for %s: %v", r.URL, err)
	}
	c.mu.Lock()
	c.lastHeader = r.Header
	c.mu.Unlock()
	_, _ = c.Export(r.Context(), &request)
	w.Header().Set("Content-Type", "application/x-protobuf")
}

// Export implements collectorpb.TraceServiceServer.
func (c *collector) Export(
	_ context.Context, request *collectorpb.ExportTraceServiceRequest,
) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.encoded = append(c.encoded, must(proto.Marshal(request))...)
	for _, resourceSpans := range request.GetResourceSpans() {
		for _, scopeSpans := range resourceSpans.GetScopeSpans() {
			for _, span := range scopeSpans.GetSpans() {
				c.spans = append(c.spans, newExportedSpan(span, resourceSpans.GetResource().GetAttributes()))
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func newExportedSpan(span *tracepb.Span, resourceAttributes []*commonpb.KeyValue) *exportedSpan {
	exported := &exportedSpan{
		Span: span, traceID: hex.EncodeToString(span.GetTraceId()), spanID: hex.EncodeToString(span.GetSpanId()),
		parentID: hex.EncodeToString(span.GetParentSpanId()), attributes: map[string]string{},
	}
	for _, attribute := range slices.Concat(resourceAttributes, span.GetAttributes()) {
		exported.attributes[attribute.GetKey()] = attribute.GetValue().GetStringValue()
	}
	return exported
}

func (c *collector) listSpans() []*exportedSpan {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// waitForSpan returns the first span of a trace that has this name.
func (c *collector) waitForSpan(traceID, name string) (found *exportedSpan) {
	c.t.Helper()
	waitUntil(c.t, "the collector has the span "+name, func() bool {
		spans := c.listSpans()
		index := slices.IndexFunc(spans, func(s *exportedSpan) bool { return s.traceID == traceID && s.GetName() == name })
		if index >= 0 {
			found = spans[index]
		}
		return found != nil
	})
	return found
}

// assertSpan checks the span's parent, and pairs of an attribute's name and value.
func (c *collector) assertSpan(traceID, name, parentID string, attributes ...string) *exportedSpan {
	c.t.Helper()
	span := c.waitForSpan(traceID, name)
	if span.parentID != parentID {
		c.t.Errorf("the parent of the span %s is %q, expected %q", name, span.parentID, parentID)
	}
	for pair := range slices.Chunk(attributes, 2) {
		if actual := span.attributes[pair[0]]; actual != pair[1] {
			c.t.Errorf("%s of the span %s is %q, expected %q", pair[0], name, actual, pair[1])
		}
	}
	return span
}

// buildEnv returns the variables that export to c without delay, followed by extra.
func (c *collector) buildEnv(extra ...string) []string {
	return append([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.url, "OTEL_BSP_SCHEDULE_DELAY=20"}, extra...)
}

// startGatewayWithEnv is startGateway with additional environment variables.
func startGatewayWithEnv(t testing.TB, env []string, args ...string) *gateway {
	t.Helper()
	env = append([]string{"GATEWAY_API_KEY=" + adminKey}, env...)
	args = buildServeArgs(filepath.Join(t.TempDir(), "data"), args...)
	return waitForListening(t, startProcess(t, env, gatewayBinary, args...)).waitUntilReady()
}
