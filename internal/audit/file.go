package audit

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twoway/twoway/internal/base/linebuffer"
	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	flushInterval = 200 * time.Millisecond
	// maxBufferSize holds the lines of the largest import, or about a minute of a busy gateway's calls.
	maxBufferSize = 64 << 20
	// closeTimeout bounds the last write, and the last sync, at shutdown.
	closeTimeout = 2 * time.Second
)

// file is the destination of audit.file. A regular file is reopened for each write, so renaming it rotates it.
type file struct {
	*linebuffer.Buffer
	path       string
	stream     *os.File // nil for a regular file; otherwise open until the process exits
	log        *slog.Logger
	isUnsynced atomic.Bool
	isFailing  bool                  // used only by writeLines
	syncer     *workerpool.Coalescer // separate from the writes, so that no command waits for an fsync
	closed     chan struct{}
}

func openFile(path string, log *slog.Logger) (_ *file, err error) {
	f := &file{path: path, log: log, closed: make(chan struct{})}
	f.stream, err = openStream(path)
	if err == nil && f.stream == nil {
		err = f.appendLines(nil)
	}
	if err != nil {
		return nil, err
	}
	f.Buffer = linebuffer.New(maxBufferSize, f.writeLines)
	f.syncer = workerpool.NewCoalescer(f.sync)
	go f.runFlushLoop()
	return f, nil
}

// openStream returns nil unless path is a pipe, a socket or a device. Standard output and error are not reopened,
// which fails for journald's socket and for a pipe that another user has created.
func openStream(path string) (*os.File, error) {
	info, _ := os.Stat(path) // appendLines reports the error
	if info == nil || info.Mode().IsRegular() {
		return nil, nil
	}
	// If both are one stream, the write lock of os.Stderr keeps these lines apart from those of the gateway's log.
	for _, inherited := range []*os.File{os.Stderr, os.Stdout} {
		inheritedInfo, err := inherited.Stat()
		if err == nil && os.SameFile(info, inheritedInfo) {
			signal.Ignore(syscall.SIGPIPE) // otherwise Go exits at a write to these two after the reader has closed them
			return inherited, nil
		}
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
}

func (f *file) close() {
	close(f.closed)
	isDrained := f.Drain(closeTimeout)
	if !isDrained {
		f.log.Error("the audit log is stalled, so its last lines are lost", "path", f.path)
	}
	f.syncer.Trigger()
	select {
	case <-f.syncer.Idle():
	case <-time.After(closeTimeout):
		f.log.Error("the last sync of the audit log timed out", "path", f.path)
	}
}

func (f *file) runFlushLoop() {
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f.Flush()
			f.syncer.Trigger()
		case <-f.closed:
			return
		}
	}
}

func (f *file) writeLines(lines []byte) (err error) {
	if f.stream != nil {
		_, err = f.stream.Write(lines)
	} else {
		err = f.appendLines(lines)
	}
	if err != nil && !f.isFailing {
		f.log.Error("the audit log is losing lines", "error", err)
	}
	f.isFailing = err != nil
	return err
}

func (f *file) sync() {
	wasUnsynced := f.isUnsynced.Swap(false)
	if !wasUnsynced {
		return
	}
	out, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err == nil {
		err = errors.Join(out.Sync(), out.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // the file may have been rotated
		f.log.Error("the audit log cannot be synced", "error", err)
	}
}

// appendLines truncates a partial write, which would also corrupt the next line.
func (f *file) appendLines(lines []byte) (err error) {
	out, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, out.Close()) }()
	info, err := out.Stat()
	if err != nil {
		return err
	}
	if _, err := out.Write(lines); err != nil {
		_ = out.Truncate(info.Size())
		return err
	}
	f.isUnsynced.Store(true)
	return nil
}
