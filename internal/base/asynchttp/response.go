package asynchttp

import (
	"bytes"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxWriteSize is how much of a body is passed to the socket before it is flushed.
	maxWriteSize = 128 << 10
	// lingerTime lets a client that is still sending read the response, which the reset of a close would discard.
	lingerTime = 500 * time.Millisecond
)

var (
	bufferPool = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	headerPool = sync.Pool{New: func() any { return http.Header{} }}

	managedHeaders = map[string]bool{"Connection": true, "Content-Length": true}
)

// response is the http.ResponseWriter of a conn's current request. It buffers the body, unless that has a
// Content-Length and is written by Responder.RespondBlocking. It has no trailers, informational responses or streams.
type response struct {
	conn          *conn
	header        http.Header   // nil until it is used
	bufferedBody  *bytes.Buffer // nil until it is used
	status        int
	writeDeadline time.Time
	writeErr      error

	mayBlock      bool
	isHeaderSent  bool
	isLast        bool // the connection closes after it
	hasUnreadBody bool
}

func (r *response) reset(isLast bool) { *r = response{conn: r.conn, isLast: isLast} }

func (r *response) Header() http.Header {
	if r.header == nil {
		r.header = headerPool.Get().(http.Header)
	}
	return r.header
}

func (r *response) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
}

// SetWriteDeadline is for http.ResponseController.
func (r *response) SetWriteDeadline(deadline time.Time) error {
	r.writeDeadline = deadline
	return nil
}

func (r *response) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if contentLength := r.header["Content-Length"]; r.mayBlock && contentLength != nil {
		return r.writeThrough(contentLength[0], data)
	}
	if r.bufferedBody == nil {
		r.bufferedBody = bufferPool.Get().(*bytes.Buffer)
	}
	return r.bufferedBody.Write(data)
}

// writeThrough returns when the socket has accepted data, as a write to net/http does.
func (r *response) writeThrough(contentLength string, data []byte) (int, error) {
	for remaining := data; len(remaining) > 0 && r.writeErr == nil; {
		chunk := remaining[:min(len(remaining), maxWriteSize)]
		remaining = remaining[len(chunk):]
		if r.isHeaderSent {
			_, r.writeErr = r.conn.stream.Write(chunk)
		} else {
			r.sendHeader(contentLength, chunk)
		}
		r.flush()
	}
	if r.writeErr != nil {
		return 0, r.writeErr
	}
	return len(data), nil
}

func (r *response) willClose() bool {
	return r.isLast || r.hasUnreadBody || r.conn.server.isShuttingDown.Load() || r.header.Get("Connection") == "close"
}

// sendHeader sends the header and the start of the body in one write, which does not block.
func (r *response) sendHeader(contentLength string, body []byte) {
	r.WriteHeader(http.StatusOK)
	r.isHeaderSent = true
	r.isLast = r.willClose()
	buffer := bufferPool.Get().(*bytes.Buffer)
	buffer.WriteString("HTTP/1.1 ")
	buffer.Write(strconv.AppendInt(buffer.AvailableBuffer(), int64(r.status), 10))
	buffer.WriteByte(' ')
	buffer.WriteString(http.StatusText(r.status))
	buffer.WriteString("\r\n")
	_ = r.header.WriteSubset(buffer, managedHeaders) // a bytes.Buffer does not fail
	buffer.WriteString("Date: ")
	buffer.WriteString(formatDate(time.Now()))
	buffer.WriteString("\r\nContent-Length: ")
	buffer.WriteString(contentLength)
	if r.isLast {
		buffer.WriteString("\r\nConnection: close")
	}
	buffer.WriteString("\r\n\r\n")
	buffer.Write(body)
	_, r.writeErr = r.conn.stream.Write(buffer.Bytes())
	releaseBuffer(buffer)
}

func releaseBuffer(buffer *bytes.Buffer) {
	if buffer.Cap() <= 2*maxWriteSize {
		buffer.Reset()
		bufferPool.Put(buffer)
	}
}

func (r *response) flush() {
	socket := r.conn.socket
	if r.writeErr != nil || !socket.HasUnwritten() {
		return
	}
	_ = socket.SetWriteDeadline(r.writeDeadline)
	r.writeErr = socket.Flush()
	_ = socket.SetWriteDeadline(time.Time{})
}

// finish sends what is buffered. It does not block.
func (r *response) finish() {
	if r.bufferedBody != nil {
		r.sendHeader(strconv.Itoa(r.bufferedBody.Len()), r.bufferedBody.Bytes())
		releaseBuffer(r.bufferedBody)
		r.bufferedBody = nil
	} else if !r.isHeaderSent {
		r.sendHeader("0", nil)
	}
	if r.header != nil {
		clear(r.header)
		headerPool.Put(r.header)
		r.header = nil
	}
	if !r.conn.socket.HasUnwritten() {
		r.end()
		return
	}
	go func() {
		r.flush()
		r.end()
	}()
}

func (r *response) end() {
	c := r.conn
	switch {
	case r.writeErr == nil && r.hasUnreadBody:
		_ = c.closeWrite()
		time.AfterFunc(lingerTime, c.close)
	case r.writeErr != nil || r.isLast:
		c.close()
	default:
		c.endResponse()
	}
}

type formattedDate struct {
	unixSeconds int64
	text        string
}

var lastDate atomic.Pointer[formattedDate]

func formatDate(now time.Time) string {
	date := lastDate.Load()
	if date == nil || date.unixSeconds != now.Unix() {
		date = &formattedDate{now.Unix(), now.UTC().Format(http.TimeFormat)}
		lastDate.Store(date)
	}
	return date.text
}
