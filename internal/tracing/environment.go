package tracing

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

func getVariable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// getExporterVariable returns the OTLP exporter's variable for traces, or else the one for all signals.
func getExporterVariable(suffix string) (name, value string) {
	name = "OTEL_EXPORTER_OTLP_TRACES_" + suffix
	if getVariable(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return name, getVariable(name)
}

func isExportEnabled() (bool, error) {
	_, endpoint := getExporterVariable("ENDPOINT")
	switch exporter := strings.ToLower(getVariable("OTEL_TRACES_EXPORTER")); {
	case strings.EqualFold(getVariable("OTEL_SDK_DISABLED"), "true"), exporter == "none":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and must be otlp or none", exporter)
	default:
		return exporter != "" || endpoint != "", nil
	}
}

var batchVariableNames = []string{
	"OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_EXPORT_TIMEOUT", "OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE",
}

// validateEnvironment rejects the mistakes that the SDK does not report.
func validateEnvironment() error {
	if name, endpoint := getExporterVariable("ENDPOINT"); endpoint != "" && !isCollectorURL(endpoint) {
		return fmt.Errorf("%s must be a URL such as http://collector:4318, without a login; "+
			"put credentials in OTEL_EXPORTER_OTLP_HEADERS", name)
	}
	for _, name := range batchVariableNames {
		value := os.Getenv(name)
		if number, err := strconv.ParseInt(value, 10, 32); value != "" && (err != nil || number < 1) {
			return fmt.Errorf("%s is %q, and must be a whole number, 1 or more", name, value)
		}
	}
	return nil
}

func isCollectorURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") && parsed.Host != "" && parsed.User == nil
}

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch name, protocol := getExporterVariable("PROTOCOL"); cmp.Or(protocol, "http/protobuf") {
	case "http/protobuf", "http/json":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("%s is %q, and must be http/protobuf, http/json or grpc", name, protocol)
	}
}
