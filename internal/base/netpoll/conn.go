// Package netpoll lets a socket's read goroutine exit while the socket is idle, and starts another when it becomes
// readable. The goroutine's stack is most of the memory cost of an idle connection. It requires Linux.
package netpoll

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
)

// The states of a Conn's reader.
const (
	stateRunning  int32 = iota
	stateSignaled       // data may have arrived since the last read began
	stateSuspended
)

const (
	// maxUnwrittenBytes bounds what a non-blocking Write keeps for Flush.
	maxUnwrittenBytes = 1 << 20
	// maxTransferBytes bounds one system call, during which the garbage collector cannot stop the goroutine.
	maxTransferBytes = 256 << 10
)

var errTooMuchUnwritten = errors.New("the peer has not read the previous writes")

// Conn is a TCP connection whose reader can be suspended, and whose reads and writes can be made non-blocking. It
// starts out blocking. Unlike a net.TCPConn, it may interleave concurrent blocking writes.
type Conn struct {
	net.Conn
	raw    syscall.RawConn
	poller *Poller

	// closeMu keeps socket open during a system call that bypasses the net package.
	closeMu sync.RWMutex
	socket  int32 // the file descriptor; -1 once Close has begun

	state      atomic.Int32
	descriptor atomic.Int32 // in Poller.conns; -1 unless the socket is registered
	isHungUp   atomic.Bool

	// Owned by the reader.
	resume            func()
	isReadNonBlocking bool
	isDrained         bool // the last read emptied the socket
	isStreaming       bool // the last read filled its buffer

	writeMu            sync.Mutex
	isWriteNonBlocking bool
	isFlushing         bool
	unwritten          []byte
}

// Wrap returns socket as a Conn, through which alone it may then be closed. It returns nil if p is nil or socket is not
// a TCP connection.
func (p *Poller) Wrap(socket net.Conn) *Conn {
	tcp, ok := socket.(*net.TCPConn)
	if p == nil || !ok {
		return nil
	}
	raw, _ := tcp.SyscallConn() // it fails only for a nil connection
	c := &Conn{Conn: tcp, raw: raw, poller: p, socket: -1}
	_ = raw.Control(func(descriptor uintptr) { c.socket = int32(descriptor) }) // it fails only for a closed socket
	c.descriptor.Store(-1)
	return c
}

// SetResume sets the function that runs, on another goroutine, each time the suspended reader is resumed.
func (c *Conn) SetResume(resume func()) { c.resume = resume }

// SetReadNonBlocking selects whether Read returns ErrWouldBlock instead of waiting. Only the reader calls it.
func (c *Conn) SetReadNonBlocking(isNonBlocking bool) { c.isReadNonBlocking = isNonBlocking }

// Read implements net.Conn. A non-blocking read of a socket that is known to be empty makes no system call.
func (c *Conn) Read(buffer []byte) (int, error) {
	c.consumeSignal()
	if c.isReadNonBlocking && c.isDrained && !c.isHungUp.Load() {
		return 0, ErrWouldBlock
	}
	n, err := c.readOnce(buffer)
	c.isStreaming = n == min(len(buffer), maxTransferBytes)
	c.isDrained = !c.isStreaming && (err == nil || errors.Is(err, ErrWouldBlock))
	if n == 0 && err == nil && len(buffer) > 0 {
		c.isHungUp.Store(true)
		return 0, io.EOF
	}
	return n, c.wrapError("read", err)
}

func (c *Conn) consumeSignal() {
	if c.state.Swap(stateRunning) == stateSignaled {
		c.isDrained = false
	}
}

// wrapError gives err the form that a net.TCPConn would.
func (c *Conn) wrapError(operation string, err error) error {
	if err == nil || errors.Is(err, ErrWouldBlock) {
		return err
	}
	if rawErr, ok := errors.AsType[*net.OpError](err); ok {
		err = rawErr.Err
	} else {
		err = os.NewSyscallError(operation, err)
	}
	return &net.OpError{Op: operation, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

// TrySuspend reports whether the reader is now suspended. If so, the calling goroutine must return without accessing
// the reader's state. If not, something has happened since its last Read.
func (c *Conn) TrySuspend() bool {
	if c.descriptor.Load() < 0 && !c.isHungUp.Load() {
		if err := c.poller.register(c); err != nil {
			_ = c.Close() // no event would ever resume the reader
		}
	}
	if c.state.CompareAndSwap(stateRunning, stateSuspended) {
		return true
	}
	c.consumeSignal()
	return false
}

// StopPolling spares the poller the events of a connection that will be read by blocking reads for a long time. Only
// the reader calls it. The next TrySuspend undoes it.
func (c *Conn) StopPolling() {
	if c.descriptor.Load() >= 0 {
		c.poller.removeSocket(c)
	}
}

// Wake resumes the reader if it is suspended, and otherwise makes its next TrySuspend fail unless it reads first. Any
// goroutine may call it, under any lock.
func (c *Conn) Wake() {
	if c.state.Swap(stateSignaled) == stateSuspended {
		c.poller.Go(c.resume)
	}
}

// IsHungUp reports whether the peer has closed its side, or c is closed. Unread data may remain.
func (c *Conn) IsHungUp() bool { return c.isHungUp.Load() }

// Close implements net.Conn. It resumes a suspended reader.
func (c *Conn) Close() error {
	c.isHungUp.Store(true)
	c.closeMu.Lock()
	c.socket = -1
	c.closeMu.Unlock()
	err := c.Conn.Close()
	if c.descriptor.Load() >= 0 {
		c.poller.unregister(c)
	}
	c.Wake()
	return err
}

// CloseWrite is that of net.TCPConn.
func (c *Conn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

// SetLinger is that of net.TCPConn.
func (c *Conn) SetLinger(seconds int) error { return c.Conn.(*net.TCPConn).SetLinger(seconds) }

// SetWriteNonBlocking selects whether Write keeps what the socket does not accept for Flush, instead of waiting.
func (c *Conn) SetWriteNonBlocking(isNonBlocking bool) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.isWriteNonBlocking = isNonBlocking
}

// Write implements net.Conn.
func (c *Conn) Write(data []byte) (int, error) {
	c.writeMu.Lock()
	if !c.isWriteNonBlocking && c.unwritten == nil {
		c.writeMu.Unlock()
		return c.writeAll(data)
	}
	isNonBlocking := c.isWriteNonBlocking
	err := c.writeOrKeepLocked(data)
	c.writeMu.Unlock()
	if err == nil && !isNonBlocking {
		err = c.Flush()
	}
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

func (c *Conn) writeOrKeepLocked(data []byte) error {
	if c.unwritten == nil && !c.isFlushing {
		n, err := c.writeOnce(data)
		if err != nil && !errors.Is(err, ErrWouldBlock) {
			return c.wrapError("write", err)
		}
		data = data[n:]
	}
	if len(c.unwritten)+len(data) > maxUnwrittenBytes {
		return errTooMuchUnwritten
	}
	c.unwritten = append(c.unwritten, data...)
	return nil
}

// writeAll leaves a write that has to wait to the net package.
func (c *Conn) writeAll(data []byte) (int, error) {
	writtenCount, err := c.writeOnce(data)
	if writtenCount == len(data) || (err != nil && !errors.Is(err, ErrWouldBlock)) {
		return writtenCount, c.wrapError("write", err)
	}
	n, err := c.Conn.Write(data[writtenCount:])
	return writtenCount + n, err
}

// HasUnwritten reports whether a Flush is needed.
func (c *Conn) HasUnwritten() bool {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	return c.unwritten != nil
}

// Flush waits until the socket has accepted every earlier Write. One goroutine at a time may call it.
func (c *Conn) Flush() error {
	for {
		c.writeMu.Lock()
		data := c.unwritten
		c.unwritten = nil
		c.isFlushing = data != nil
		c.writeMu.Unlock()
		if data == nil {
			return nil
		}
		if _, err := c.Conn.Write(data); err != nil {
			return err
		}
	}
}
