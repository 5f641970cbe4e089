package main

import (
	"log/slog"
	"os"
	"time"

	"github.com/twoway/twoway/internal/base/linebuffer"
	"github.com/twoway/twoway/internal/config"
)

const (
	maxLogBufferSize = 4 << 20
	logDrainTimeout  = 2 * time.Second
)

// An asyncWriter starts the write of each line at once, and does not wait for it.
type asyncWriter struct{ *linebuffer.Buffer }

func (w asyncWriter) Write(line []byte) (int, error) {
	defer w.Flush()
	return w.Buffer.Write(line)
}

// newLogger returns a logger that a stalled standard error cannot block. The caller calls drain before it exits.
func newLogger(c *config.Config) (log *slog.Logger, drain func()) {
	writer := asyncWriter{linebuffer.New(maxLogBufferSize, func(lines []byte) error {
		_, err := os.Stderr.Write(lines)
		return err
	})}
	drain = func() { writer.Drain(logDrainTimeout) }
	var level slog.Level
	_ = level.UnmarshalText([]byte(c.Log.Level)) // config.Load has validated it
	options := &slog.HandlerOptions{Level: level}
	if c.Log.Format == "json" {
		return slog.New(slog.NewJSONHandler(writer, options)), drain
	}
	return slog.New(slog.NewTextHandler(writer, options)), drain
}
