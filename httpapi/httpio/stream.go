package httpio

import (
	"bytes"
	"net/http"
	"sync"
	"time"
)

const (
	// streamBufferSize is how many bytes FlushIfFull collects for one write.
	streamBufferSize = 32 << 10
	// maxRetainedBufferSize bounds the buffer between writes, when it does not count against limits.bytes.
	maxRetainedBufferSize = 4 * streamBufferSize
)

var streamBufferPool = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Stream is a response that is written incrementally.
type Stream struct {
	*bytes.Buffer
	// OnWriteError, if set, is called when the client has disconnected or http.writeTimeout has expired.
	OnWriteError func()

	rc         *RequestContext
	hasFlushed bool
	hasFailed  bool
	isHTTP2    bool
}

// StartStream starts a response with the status 200.
func (rc *RequestContext) StartStream(contentType []string) *Stream {
	w := rc.Writer
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // otherwise nginx buffers the response
	_, ownsConnection := w.(http.Hijacker)
	s := &Stream{Buffer: streamBufferPool.Get().(*bytes.Buffer), rc: rc, isHTTP2: !ownsConnection}
	if s.isHTTP2 {
		w.Header().Del("Connection") // "close" would reject the other requests that share the connection
	}
	rc.writeHeader(http.StatusOK, contentType)
	s.clearWriteDeadline()
	return s
}

// clearWriteDeadline is needed for HTTP/2, where the deadline resets a stream even while no write is in progress.
func (s *Stream) clearWriteDeadline() {
	if s.isHTTP2 {
		_ = http.NewResponseController(s.rc.Writer).SetWriteDeadline(time.Time{})
	}
}

// HasFailed reports whether a write has failed.
func (s *Stream) HasFailed() bool { return s.hasFailed }

// WriteLine writes value to s as one line of JSON.
func WriteLine[T any](s *Stream, value T) {
	writeLine(s.Buffer, value)
	s.FlushIfFull()
}

// FlushIfFull calls Flush if the buffer holds streamBufferSize bytes.
func (s *Stream) FlushIfFull() {
	if s.Len() >= streamBufferSize {
		s.Flush()
	}
}

// Flush sends the buffered bytes.
func (s *Stream) Flush() {
	if s.Len() > 0 || !s.hasFlushed {
		s.hasFlushed = true
		s.writeBuffer(true)
	}
}

// writeBuffer leaves the last bytes to the server's own buffer, unless mustFlush is set.
func (s *Stream) writeBuffer(mustFlush bool) {
	s.rc.ExtendWriteDeadline()
	s.rc.Memory.ForceReserve(s.rc.memoryOwner, s.Cap())
	defer s.rc.Memory.Release(s.rc.memoryOwner, s.Cap())
	_, err := s.rc.Writer.Write(s.Bytes())
	if err == nil && mustFlush {
		err = http.NewResponseController(s.rc.Writer).Flush()
	}
	if err != nil {
		s.hasFailed = true
		if s.OnWriteError != nil {
			s.OnWriteError()
		}
	}
	s.clearWriteDeadline()
	s.Reset()
	if s.Cap() > maxRetainedBufferSize {
		*s.Buffer = bytes.Buffer{}
	}
}

// Close writes the buffered bytes, and lets another stream reuse the buffer. It is optional. The handler must
// return afterwards, since only that flushes an HTTP/1.1 response.
func (s *Stream) Close() {
	s.writeBuffer(s.isHTTP2) // HTTP/1.1 then sends the last bytes and the end of the response in one write
	streamBufferPool.Put(s.Buffer)
	s.Buffer = nil
}
