package asynchttp

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	// readBufferSize bounds a header that is parsed here. An http.Server accepts that size at any MaxHeaderBytes.
	readBufferSize = 4 << 10
	// maxHeaderLines is below http.DefaultMaxHeaderValueCount, which http.ReadRequest does not check.
	maxHeaderLines = 100
	// maxDiscardedBytes is how much of an unread body is skipped to keep the connection, as in net/http.
	maxDiscardedBytes = 256 << 10
	// peekSize is how many bytes end a connection's idle time, and may be line breaks after a POST, as in net/http.
	peekSize = 4
	// postPrefix starts each selected request.
	postPrefix = "POST "
)

var readerPool = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readBufferSize) }}

// requestReader is the part of a conn that only its reader uses.
type requestReader struct {
	reader        *bufio.Reader // nil while nothing is buffered
	unread        []byte        // precedes the stream, after a handoff in either direction
	body          requestBody
	readDeadline  time.Time // zero while reads do not block
	isDeadlineSet bool      // on the socket, which only a read that is not buffered needs

	requestCount     int  // since the last handoff
	alternationCount int  // see maxAlternations
	isDeferred       bool // the handler has called Defer
}

// streamReader is the source of a conn's buffer.
type streamReader conn

func (s *streamReader) Read(buffer []byte) (int, error) {
	c := (*conn)(s)
	isBlocking := !c.readDeadline.IsZero()
	c.socket.SetReadNonBlocking(!isBlocking)
	if isBlocking && !c.isDeadlineSet {
		c.isDeadlineSet = true
		_ = c.socket.SetReadDeadline(c.readDeadline)
	}
	return c.readStream(buffer)
}

func (c *conn) readStream(buffer []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.stream.Read(buffer)
	}
	n := copy(buffer, c.unread)
	c.unread = c.unread[n:]
	if len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

func (c *conn) endBlockingRead() {
	c.readDeadline = time.Time{}
	if c.isDeadlineSet {
		c.isDeadlineSet = false
		_ = c.socket.SetReadDeadline(time.Time{})
	}
}

func (c *conn) acquireReader() *bufio.Reader {
	if c.reader == nil {
		c.reader = readerPool.Get().(*bufio.Reader)
		c.reader.Reset((*streamReader)(c))
	}
	return c.reader
}

func (c *conn) releaseEmptyReader() {
	if c.reader != nil && c.reader.Buffered() == 0 {
		c.reader.Reset(nil)
		readerPool.Put(c.reader)
		c.reader = nil
	}
}

// peekRequest returns nil if the start of a request is buffered. It does not block.
func (c *conn) peekRequest() error {
	_, err := c.acquireReader().Peek(peekSize)
	return err
}

// skipLineBreaks follows peekRequest, and tolerates what old clients send after a POST.
func (c *conn) skipLineBreaks() {
	start, _ := c.reader.Peek(peekSize)
	_, _ = c.reader.Discard(peekSize - len(bytes.TrimLeft(start, "\r\n")))
}

// parseRequest consumes the header of a selected request that is completely buffered. Otherwise it returns nil, and
// moves the buffer to c.unread.
func (c *conn) parseRequest() *http.Request {
	buffered, _ := c.reader.Peek(c.reader.Buffered())
	header, body, isComplete := bytes.Cut(buffered, []byte("\r\n\r\n"))
	if isComplete && c.server.hasSelectedPrefix(header) {
		request := c.consumeHeader(header, len(body))
		if request != nil {
			return request
		}
	}
	c.unread = slices.Concat(buffered, c.unread)
	_, _ = c.reader.Discard(c.reader.Buffered())
	return nil
}

// consumeHeader returns nil unless header is valid and selected. The buffer has remainingBytes after its empty line.
func (c *conn) consumeHeader(header []byte, remainingBytes int) *http.Request {
	key := newHeaderKey(header)
	if request := c.server.headers.findRequest(key); request != nil {
		_, _ = c.reader.Discard(c.reader.Buffered() - remainingBytes)
		return request
	}
	if bytes.Count(header, []byte("\n")) >= maxHeaderLines {
		return nil
	}
	entry := c.server.headers.recordMiss(key)
	request, err := http.ReadRequest(c.reader) // it stops at the empty line, so it does not refill the buffer
	if err != nil || !hasValidHeader(request) || !isPlainRequest(request) {
		return nil
	}
	isWholeHeader := c.reader.Buffered() == remainingBytes // an earlier empty line without a CR also ends a header
	if entry != nil && isWholeHeader {
		c.server.headers.addEntry(key, entry, request)
	}
	return request
}

func (s *Server) hasSelectedPrefix(header []byte) bool {
	target, isPost := bytes.CutPrefix(header, []byte(postPrefix))
	return isPost && slices.ContainsFunc(s.pathPrefixes, func(prefix string) bool {
		return len(target) >= len(prefix) && string(target[:len(prefix)]) == prefix
	})
}

// isSelected is the decision of parseRequest, for a request that the http.Server has parsed and validated.
func (s *Server) isSelected(request *http.Request) bool {
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(request.RequestURI, prefix) }
	return request.Method == http.MethodPost && slices.ContainsFunc(s.pathPrefixes, hasPrefix) && isPlainRequest(request)
}

// hasValidHeader makes the checks that an http.Server adds to those of http.ReadRequest, which has checked the values.
func hasValidHeader(request *http.Request) bool {
	for name := range request.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return false
		}
	}
	return request.Host != "" && httpguts.ValidHostHeader(request.Host)
}

func isPlainRequest(request *http.Request) bool {
	return request.ProtoMajor == 1 && request.ProtoMinor == 1 && request.ContentLength >= 0 &&
		request.Header["Expect"] == nil && request.Header["Upgrade"] == nil && !AcceptsEventStream(request)
}

// requestBody reads a body with a Content-Length. A read of bytes that have not arrived blocks.
type requestBody struct {
	conn           *conn
	remainingBytes int64
}

func (b *requestBody) Read(buffer []byte) (int, error) {
	if b.remainingBytes == 0 {
		return 0, io.EOF
	}
	n, err := b.conn.acquireReader().Read(buffer[:min(int64(len(buffer)), b.remainingBytes)])
	b.remainingBytes -= int64(n)
	switch {
	case b.remainingBytes == 0:
		err = io.EOF
	case err == io.EOF:
		b.remainingBytes = 0
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (*requestBody) Close() error { return nil }

func (c *conn) beginBody(request *http.Request, deadline time.Time) {
	c.body.remainingBytes = request.ContentLength
	c.readDeadline = deadline
	request.Body = &c.body
}

// endBody skips what the handler has not read. If that fails or is too much, the response closes the connection.
func (c *conn) endBody() {
	if remaining := c.body.remainingBytes; remaining > 0 && remaining < maxDiscardedBytes && !c.response.willClose() {
		_, _ = io.Copy(io.Discard, &c.body)
	}
	c.response.hasUnreadBody = c.body.remainingBytes > 0
	c.endBlockingRead()
}
