// Package audit logs calls and changes with the API key that made them.
// It never logs a token, a key's secret, params or a reply.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// Settings are under audit: in the config.
type Settings struct {
	File string `json:"file"`
}

// Log writes every entry to the audit file, if there is one. The gateway's own log
// gets changes at level info, and all other entries at level debug.
type Log struct {
	logger *slog.Logger
	file   *file // nil if there is none
}

// Open fails if the file cannot be written.
func Open(settings Settings, log *slog.Logger) (*Log, error) {
	if settings.File == "" {
		return &Log{logger: log}, nil
	}
	f, err := openFile(settings.File, log)
	if err != nil {
		return nil, fmt.Errorf("audit.file: %w", err)
	}
	fileHandler := slog.NewJSONHandler(f, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: omitLevel})
	return &Log{logger: slog.New(slog.NewMultiHandler(log.Handler(), fileHandler)), file: f}, nil
}

func omitLevel(groups []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.LevelKey && groups == nil {
		return slog.Attr{}
	}
	return attr
}

// Close flushes and syncs the audit file.
func (l *Log) Close() error {
	if l.file != nil {
		l.file.close()
	}
	return nil
}

// LostLineCount is the number of lines that could not be written to the audit file.
func (l *Log) LostLineCount() int {
	if l.file == nil {
		return 0
	}
	return l.file.LostLineCount()
}

// IsVerbose reports whether LogCall and LogChangeItem write anything.
func (l *Log) IsVerbose() bool { return l.logger.Enabled(context.Background(), slog.LevelDebug) }

func (l *Log) writeEntry(level slog.Level, message string, principal auth.Principal, details []slog.Attr) {
	attrs := []slog.Attr{slog.String("key", principal.Name)}
	if principal.User != nil {
		attrs = append(attrs, slog.String("subject", principal.User.Subject))
	}
	if principal.Address != "" {
		attrs = append(attrs, slog.String("from", principal.Address))
	}
	l.logger.LogAttrs(context.Background(), level, message, append(attrs, details...)...)
}

// LogChange logs a committed change.
func (l *Log) LogChange(principal auth.Principal, message string, details ...slog.Attr) {
	l.writeEntry(slog.LevelInfo, message, principal, details)
}

// LogChangeItem logs one item of a bulk change.
func (l *Log) LogChangeItem(principal auth.Principal, message string, details ...slog.Attr) {
	l.writeEntry(slog.LevelDebug, message, principal, details)
}

// BeforeSend implements rpc.SendLog for a log that has a file. The line is in the file before the command is sent,
// so it survives a crash of the process. A command is sent even if the write fails, which LostLineCount counts, or
// takes longer than linebuffer.MaxFlushWait.
func (l *Log) BeforeSend(request *rpc.Request, proceed func()) {
	principal := auth.NewStoredPrincipal(request.Key.Name, request.User.GetSubject())
	l.writeEntry(slog.LevelDebug, "sending command", principal, []slog.Attr{
		slog.String("transactionId", request.ID),
		NewTextAttr("device", request.Device),
		NewTextAttr("method", request.Method),
	})
	l.file.FlushThen(proceed)
}

// LogCall logs the result that a caller receives.
func (l *Log) LogCall(principal auth.Principal, request *record.CallRequest, result record.CallResult) {
	if l.IsVerbose() {
		l.writeEntry(slog.LevelDebug, "call", principal, append(describeResult(result), slog.String("kind", request.Kind())))
	}
}

// LogRecordEnd logs a late reply or the end of a persistent command, which no caller receives. It does not block.
func (l *Log) LogRecordEnd(r *record.Record) {
	if !l.IsVerbose() || (!r.Late && !r.IsPersistent()) {
		return
	}
	message := "persistent command ended"
	if r.Late {
		message = "late reply"
	}
	principal := auth.NewStoredPrincipal(r.Key, r.GetSubject())
	l.writeEntry(slog.LevelDebug, message, principal, describeResult(record.CallResult{Record: r}))
}

func describeResult(result record.CallResult) []slog.Attr {
	return []slog.Attr{
		slog.String("transactionId", result.ID),
		NewTextAttr("device", result.Device),
		NewTextAttr("method", result.Method),
		slog.String("outcome", result.Name()),
		slog.String("delivery", string(result.Delivery)),
	}
}

// NewTextAttr truncates untrusted text, and quotes it if it has control characters that a terminal could execute.
func NewTextAttr(name, text string) slog.Attr {
	const maxLength = 128
	if len(text) > maxLength {
		text = strings.ToValidUTF8(text[:maxLength], "") + "…"
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		text = strconv.Quote(text)
	}
	return slog.String(name, text)
}

// LogEnrollment logs the result of a device's attempt to enroll itself. key is nil unless a provisioner key was used.
func (l *Log) LogEnrollment(message string, key *auth.Key, address string, details ...slog.Attr) {
	principal := auth.Principal{Key: cmp.Or(key, &auth.Key{}), Address: address}
	l.writeEntry(slog.LevelInfo, message, principal, details)
}

// LogInboundCall logs a completed call from a device, which has no API key. handlerName is "" if it was not posted.
func (l *Log) LogInboundCall(r *record.Record, handlerName string) {
	if !l.IsVerbose() {
		return
	}
	attrs := describeResult(record.CallResult{Record: r})
	if handlerName != "" {
		attrs = append(attrs, slog.String("handler", handlerName))
	}
	l.logger.LogAttrs(context.Background(), slog.LevelDebug, "inbound call", attrs...)
}
