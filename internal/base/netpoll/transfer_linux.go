package netpoll

import (
	"errors"
	"net"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readOnce involves the scheduler in a read that may start a long run of work, since the runtime's monitor thread may
// otherwise stay asleep, and preempt no goroutine.
func (c *Conn) readOnce(buffer []byte) (int, error) {
	if c.isReadNonBlocking && !c.isStreaming {
		return c.transferRaw(unix.SYS_RECVFROM, buffer)
	}
	return c.readScheduled(buffer)
}

func (c *Conn) writeOnce(data []byte) (int, error) { return c.transferRaw(unix.SYS_SENDTO, data) }

// transferRaw does not involve the scheduler, which would move the processor to another thread whenever the network
// stack takes more than about 20 µs, as a write often does. It never waits, and ignores the socket's deadlines.
func (c *Conn) transferRaw(trap uintptr, buffer []byte) (int, error) {
	c.closeMu.RLock()
	defer c.closeMu.RUnlock()
	if c.socket < 0 {
		return 0, &net.OpError{Err: net.ErrClosed}
	}
	return callKernel(trap, uintptr(c.socket), buffer, false)
}

// A scheduledRead is pooled with its function, so that it allocates nothing.
type scheduledRead struct {
	buffer     []byte
	isBlocking bool
	byteCount  int
	err        error
	attempt    func(descriptor uintptr) (isDone bool)
}

var scheduledReadPool = sync.Pool{New: func() any {
	read := &scheduledRead{}
	read.attempt = func(descriptor uintptr) (isDone bool) {
		read.byteCount, read.err = callKernel(unix.SYS_RECVFROM, descriptor, read.buffer, true)
		return !read.isBlocking || !errors.Is(read.err, ErrWouldBlock)
	}
	return read
}}

func (c *Conn) readScheduled(buffer []byte) (int, error) {
	read := scheduledReadPool.Get().(*scheduledRead)
	defer scheduledReadPool.Put(read)
	read.buffer = buffer
	read.isBlocking = !c.isReadNonBlocking
	err := c.raw.Read(read.attempt)
	read.buffer = nil
	if err != nil {
		return 0, err
	}
	return read.byteCount, read.err
}

// callKernel makes the system call trap, SYS_RECVFROM or SYS_SENDTO. Unlike read and write, these skip the kernel's
// file layer.
func callKernel(trap, descriptor uintptr, buffer []byte, isScheduled bool) (int, error) {
	data := unsafe.Pointer(unsafe.SliceData(buffer))
	size := uintptr(min(len(buffer), maxTransferBytes))
	for {
		var byteCount uintptr
		var errno syscall.Errno
		if isScheduled {
			byteCount, _, errno = syscall.Syscall6(trap, descriptor, uintptr(data), size, 0, 0, 0)
		} else {
			byteCount, _, errno = syscall.RawSyscall6(trap, descriptor, uintptr(data), size, 0, 0, 0)
		}
		switch errno {
		case 0:
			return int(byteCount), nil
		case syscall.EAGAIN:
			return 0, ErrWouldBlock
		case syscall.EINTR:
		default:
			return 0, errno
		}
	}
}
