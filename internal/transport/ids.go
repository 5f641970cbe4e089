package transport

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/rpc"
)

// IDKind is the form of a device's correlation ids.
type IDKind = string

// The kinds of id.
const (
	UUIDs        IDKind = "uuid"   // the transaction id
	Numbers      IDKind = "number" // below 2^31
	SmallNumbers IDKind = "small"  // below 2^15, and counted per device
)

// IDStore persists the counters of small ids, so that they continue after a restart and skip the ids of stored calls.
type IDStore interface {
	// ReserveIDs adds count to a device's counter and syncs it. It returns formatID of each value that it has passed,
	// except the ids with which a stored call awaits a reply.
	ReserveIDs(device string, count int, formatID func(sequence int64) string) ([]string, error)
}

// AwaitedIDs knows the ids with which calls in memory await a reply.
type AwaitedIDs interface {
	// IsAwaitingReply reports whether a call in memory may still get a reply with id.
	IsAwaitingReply(device, id string) bool
	// StopAwaitingReply keeps a reply with id from completing a call that has ended.
	StopAwaitingReply(device, id string)
}

const (
	idBlockSize       = 256 // ids per synced write; a restart skips the rest of at most two blocks
	maxSkippedIDs     = idBlockSize / 2
	maxCachedCounters = 200_000
	// maxConcurrentReservations lets reservations share commits, without a goroutine for each device that connects.
	maxConcurrentReservations = 1024
)

type idGenerator struct {
	store      IDStore
	awaited    AwaitedIDs
	lastNumber atomic.Uint32 // starts at random, so that a reply from before a restart matches no call
	counters   *otter.Cache[string, *idCounter]
	workers    *workerpool.Pool
}

// An idCounter issues one device's small ids from blocks that the store has reserved.
type idCounter struct {
	mu        sync.Mutex
	ids       []uint16     // the unused ids of the current block
	nextBlock chan idBlock // set while the next block is being prefetched

	// The last issuedCount ids, up to and including lastID, have been issued or skipped.
	lastID, issuedCount int
}

type idBlock struct {
	ids []uint16
	err error
}

func newIDGenerator(store IDStore) *idGenerator {
	counters := otter.Must(&otter.Options[string, *idCounter]{MaximumSize: maxCachedCounters})
	ids := &idGenerator{store: store, counters: counters, workers: workerpool.New(maxConcurrentReservations)}
	ids.lastNumber.Store(rand.Uint32())
	return ids
}

// NewCorrelationID generates the correlation id for request. For SmallNumbers it may return rpc.ErrIDNotReady.
func (m *Multiplexer) NewCorrelationID(kind IDKind, request *rpc.Request) (string, error) {
	switch kind {
	case UUIDs:
		return request.ID, nil
	case Numbers:
		return strconv.Itoa(int(m.ids.lastNumber.Add(1)%math.MaxInt32) + 1), nil
	case SmallNumbers:
		return m.ids.nextSmallID(request.Device)
	}
	return "", nil
}

// PrefetchIDs starts to reserve a block of ids, so that the device's first call need not wait for it.
func (m *Multiplexer) PrefetchIDs(device string, kind IDKind) {
	if kind == SmallNumbers {
		c := m.ids.getCounter(device)
		c.mu.Lock()
		defer c.mu.Unlock()
		m.ids.prefetchBlock(device, c)
	}
}

func (g *idGenerator) getCounter(device string) *idCounter {
	c, ok := g.counters.GetIfPresent(device)
	if !ok {
		c, _ = g.counters.SetIfAbsent(device, &idCounter{})
	}
	return c
}

// nextSmallID returns an id from 1 to 32,767: some firmware parses it into 16 bits, and some treats 0 as absent.
// It skips the ids that calls still await, unless there are maxSkippedIDs in a row.
func (g *idGenerator) nextSmallID(device string) (string, error) {
	c := g.getCounter(device)
	c.mu.Lock()
	defer c.mu.Unlock()
	for skipped := 0; ; skipped++ {
		id, err := g.takeNext(device, c)
		if err != nil || !g.awaited.IsAwaitingReply(device, id) {
			return id, err
		}
		if skipped == maxSkippedIDs {
			g.awaited.StopAwaitingReply(device, id)
			return id, nil
		}
	}
}

func (g *idGenerator) takeNext(device string, c *idCounter) (string, error) {
	g.prefetchBlock(device, c)
	for len(c.ids) == 0 {
		var reserved idBlock
		select {
		case reserved = <-c.nextBlock:
		default:
			return "", rpc.ErrIDNotReady
		}
		c.nextBlock = nil
		if reserved.err != nil {
			return "", fmt.Errorf("reserving correlation ids failed: %w", reserved.err)
		}
		c.ids = reserved.ids
		g.prefetchBlock(device, c)
	}
	id := int(c.ids[0])
	c.ids = c.ids[1:]
	if c.issuedCount == 0 {
		c.issuedCount = 1
	} else {
		c.issuedCount = min(math.MaxInt16, c.issuedCount+getIDDistance(c.lastID, id))
	}
	c.lastID = id
	return strconv.Itoa(id), nil
}

// getIDDistance counts the steps from one small id to another.
func getIDDistance(from, to int) int { return (to - from + math.MaxInt16) % math.MaxInt16 }

// HasIssuedID reports whether this node has used a small id since it last called DiscardIDs. A reply with
// that id then belongs to no call on another node.
func (m *Multiplexer) HasIssuedID(device, id string) bool {
	number, err := strconv.Atoi(id)
	c, ok := m.ids.counters.GetIfPresent(device)
	if !ok || err != nil || number < 1 || number > math.MaxInt16 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return getIDDistance(number, c.lastID) < c.issuedCount
}

// DiscardIDs drops a device's reserved ids, because the shared counter may wrap around to them while another node owns
// the device.
func (m *Multiplexer) DiscardIDs(device string) { m.ids.counters.Invalidate(device) }

func (g *idGenerator) prefetchBlock(device string, c *idCounter) {
	if c.nextBlock != nil || len(c.ids) > idBlockSize/4 {
		return
	}
	nextBlock := make(chan idBlock, 1)
	c.nextBlock = nextBlock
	g.workers.Add(func() {
		ids, err := g.store.ReserveIDs(device, idBlockSize, formatSmallID)
		reserved := idBlock{ids: make([]uint16, len(ids)), err: err}
		for i, id := range ids {
			number, _ := strconv.ParseUint(id, 10, 16) // formatSmallID wrote it
			reserved.ids[i] = uint16(number)
		}
		nextBlock <- reserved
	})
}

func formatSmallID(sequence int64) string { return strconv.FormatInt(sequence%math.MaxInt16+1, 10) }
