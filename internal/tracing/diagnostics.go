package tracing

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel"
	"golang.org/x/time/rate"
)

// sdkDiagnostics receives the SDK's errors and warnings. The SDK replaces an invalid variable with its default, which
// may sample every call or omit a client certificate, so an error during startup is returned instead of logged.
type sdkDiagnostics struct {
	log        *slog.Logger
	logLimiter rate.Sometimes

	mu            sync.Mutex
	isStarted     bool
	startupErrors []error
}

// installDiagnostics replaces the SDK's global handlers, which write to standard error and may block.
func installDiagnostics(log *slog.Logger) *sdkDiagnostics {
	const warningVerbosity = 1
	d := &sdkDiagnostics{log: log, logLimiter: rate.Sometimes{Interval: time.Minute}}
	otel.SetErrorHandler(d)
	otel.SetLogger(funcr.New(func(_, message string) { d.Handle(errors.New(message)) },
		funcr.Options{Verbosity: warningVerbosity}))
	return d
}

// Handle implements otel.ErrorHandler.
func (d *sdkDiagnostics) Handle(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.isStarted {
		d.startupErrors = append(d.startupErrors, err)
		return
	}
	// The error may quote the collector's response.
	d.logLimiter.Do(func() { d.log.Warn("the export of spans failed", "error", fmt.Sprintf("%.500s", err)) })
}

// endStartup returns the errors so far. Later ones are logged.
func (d *sdkDiagnostics) endStartup() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.isStarted = true
	return errors.Join(d.startupErrors...)
}
