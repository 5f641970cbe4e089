package netpoll

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A sink reads a socket until EOF, and suspends whenever possible.
type sink struct {
	*Conn
	received  []byte // not locked, so that the race detector finds concurrent read goroutines
	byteCount atomic.Int64
	done      chan struct{}
}

const sinkBufferSize = 64

func (s *sink) read() {
	s.SetReadNonBlocking(true)
	buffer := make([]byte, sinkBufferSize)
	for {
		n, err := s.Read(buffer)
		s.received = append(s.received, buffer[:n]...)
		s.byteCount.Add(int64(n))
		if errors.Is(err, ErrWouldBlock) {
			isSuspended := s.TrySuspend()
			if isSuspended {
				return
			}
		} else if err != nil {
			_ = s.Close()
			close(s.done)
			return
		}
	}
}

func connectSink(t *testing.T, p *Poller) (net.Conn, *sink) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	peer, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	socket, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	s := &sink{Conn: p.Wrap(socket), done: make(chan struct{})}
	s.SetResume(s.read)
	go s.read()
	return peer, s
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	for deadline := time.Now().Add(time.Minute); !condition(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Errorf("timed out waiting until %s", description)
			runtime.Goexit()
		}
	}
}

func (s *sink) isDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func TestSuspendedReaderMissesNoDataOrEOF(t *testing.T) {
	p := NewPoller()
	defer p.Close()
	var peers sync.WaitGroup
	for seed := range uint64(20) {
		peer, s := connectSink(t, p)
		peers.Go(func() {
			random := rand.New(rand.NewPCG(1, seed))
			var sent []byte
			for i := range 200 {
				// Sizes near sinkBufferSize, where a full read does not show whether more data is pending.
				chunk := bytes.Repeat([]byte{byte(i)}, sinkBufferSize*(1+random.IntN(2))+random.IntN(3)-1)
				_, _ = peer.Write(chunk)
				sent = append(sent, chunk...)
				if random.IntN(2) == 0 {
					waitUntil(t, "all bytes are read", func() bool { return s.byteCount.Load() == int64(len(sent)) })
				}
			}
			_ = peer.Close()
			waitUntil(t, "EOF is read", s.isDone)
			if !bytes.Equal(s.received, sent) {
				t.Errorf("seed %d: the %d bytes received differ from the %d sent", seed, len(s.received), len(sent))
			}
		})
	}
	peers.Wait()
}

func TestCloseResumesSuspendedReader(t *testing.T) {
	p := NewPoller()
	defer p.Close()
	peer, s := connectSink(t, p)
	defer func() { _ = peer.Close() }()
	waitUntil(t, "the reader is suspended", func() bool {
		_, _ = peer.Write([]byte{1})
		time.Sleep(time.Millisecond)
		return s.state.Load() == stateSuspended
	})
	_ = s.Close()
	waitUntil(t, "the reader exits", s.isDone)
}
