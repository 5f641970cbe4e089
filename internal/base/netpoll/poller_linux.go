package netpoll

import (
	"cmp"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"github.com/twoway/twoway/internal/base/workerpool"
)

// Poller resumes suspended readers. It is an edge-triggered epoll instance, which the Go runtime's poller waits on.
type Poller struct {
	file    *os.File
	epoll   syscall.RawConn
	workers *workerpool.Pool

	mu            sync.Mutex
	registrations []registration // by file descriptor
}

type registration struct {
	conn       *Conn
	generation int32 // tells an event for conn from one for an earlier socket with its descriptor
}

// NewPoller returns nil if the epoll instance cannot be created. A nil Poller is valid, and suspends no reader.
func NewPoller() *Poller {
	descriptor, err := syscall.EpollCreate1(syscall.EPOLL_CLOEXEC)
	if err != nil {
		return nil
	}
	_ = syscall.SetNonblock(descriptor, true) // so that NewFile registers it with the runtime's poller
	p := &Poller{file: os.NewFile(uintptr(descriptor), "epoll"), workers: workerpool.NewResident()}
	p.epoll, _ = p.file.SyscallConn() // neither fails for a descriptor that is open
	go p.run()
	return p
}

// Close stops the poller. Readers that are still suspended resume only at Conn.Wake or Conn.Close.
func (p *Poller) Close() {
	if p != nil {
		_ = p.file.Close()
		p.workers.ReleaseIdleWorkers()
	}
}

// Go runs job on one of the goroutines that resume readers. job may block.
func (p *Poller) Go(job func()) { p.workers.Add(job) }

const (
	edgeTriggered     = 1 << 31
	endOfStreamEvents = syscall.EPOLLRDHUP | syscall.EPOLLHUP | syscall.EPOLLERR
)

func (p *Poller) register(c *Conn) error {
	var epollErr, addErr error
	socketErr := c.raw.Control(func(socket uintptr) {
		epollErr = p.epoll.Control(func(epoll uintptr) { addErr = p.addSocket(int(epoll), int(socket), c) })
	})
	return cmp.Or(socketErr, epollErr, addErr)
}

func (p *Poller) addSocket(epoll, socket int, c *Conn) error {
	p.mu.Lock()
	if missing := socket + 1 - len(p.registrations); missing > 0 {
		p.registrations = append(p.registrations, make([]registration, missing)...)
	}
	generation := p.registrations[socket].generation + 1
	p.registrations[socket] = registration{c, generation}
	c.descriptor.Store(int32(socket))
	p.mu.Unlock()
	return syscall.EpollCtl(epoll, syscall.EPOLL_CTL_ADD, socket, &syscall.EpollEvent{
		Events: syscall.EPOLLIN | endOfStreamEvents | edgeTriggered, Fd: int32(socket), Pad: generation,
	})
}

func (p *Poller) removeSocket(c *Conn) {
	_ = c.raw.Control(func(socket uintptr) { // both fail only after a close, which has the same effect
		_ = p.epoll.Control(func(epoll uintptr) { _ = syscall.EpollCtl(int(epoll), syscall.EPOLL_CTL_DEL, int(socket), nil) })
	})
	p.unregister(c)
}

// unregister follows the removal of c's socket from the epoll instance, which a close implies.
func (p *Poller) unregister(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	descriptor := c.descriptor.Swap(-1)
	if descriptor >= 0 && p.registrations[descriptor].conn == c { // the descriptor may have been reused
		p.registrations[descriptor].conn = nil
	}
}

func (p *Poller) run() {
	events := make([]syscall.EpollEvent, 128)
	_ = p.epoll.Read(func(epoll uintptr) (done bool) {
		for {
			count, _, errno := syscall.RawSyscall6( // with a timeout of zero; see transferRaw
				syscall.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
			if errno == 0 {
				p.dispatchEvents(events[:count])
			}
			if errno != syscall.EINTR && int(count) < len(events) {
				return false
			}
		}
	})
}

func (p *Poller) dispatchEvents(events []syscall.EpollEvent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, event := range events {
		entry := p.registrations[event.Fd]
		if entry.conn == nil || entry.generation != event.Pad {
			continue
		}
		if event.Events&endOfStreamEvents != 0 {
			entry.conn.isHungUp.Store(true)
		}
		entry.conn.Wake()
	}
}
