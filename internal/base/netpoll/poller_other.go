//go:build !linux

package netpoll

import "errors"

// Poller is always nil on this system, so Wrap returns no Conn.
type Poller struct{}

// NewPoller returns nil.
func NewPoller() *Poller { return nil }

// Close does nothing.
func (*Poller) Close() {}

// Go runs job on a new goroutine.
func (*Poller) Go(job func()) { go job() }

func (*Poller) register(*Conn) error { return errors.ErrUnsupported }
func (*Poller) unregister(*Conn)     {}
func (*Poller) removeSocket(*Conn)   {}

func (*Conn) readOnce([]byte) (int, error)  { return 0, errors.ErrUnsupported }
func (*Conn) writeOnce([]byte) (int, error) { return 0, errors.ErrUnsupported }
