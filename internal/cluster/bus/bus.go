// Package bus carries messages between nodes over Redis pub/sub. A message is delivered at most once, and in order with
// the sender's other messages of the same flow to the same node.
//
// Redis closes a subscription whose output buffer exceeds 32 MiB, or 8 MiB for a minute. Each sender therefore has a
// window of unacknowledged bytes for each receiver, and publishes a larger message in fragments. What does not fit the
// window waits in the sender's queue, from which it can be withdrawn.
package bus

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/cluster/wire"
)

// Broadcast is the address of all nodes that were last passed to SetPeers.
const Broadcast = ""

// ByteBudget counts the memory of the large messages that are queued, or partly received.
type ByteBudget interface {
	ForceReserve(owner string, n int)
	Release(owner string, n int)
}

// budgetOwner owns the bus's bytes in the ByteBudget. No API key's name contains a slash.
const budgetOwner = "cluster/bus"

type nopBudget struct{}

func (nopBudget) ForceReserve(string, int) {}
func (nopBudget) Release(string, int)      {}

// Bus is one node's connection to the other nodes.
type Bus struct {
	redis         *Redis
	nodeID        string
	budget        ByteBudget         // constant after Listen
	handlers      map[string]handler // by kind; constant after Listen
	probes        *Topic[wire.Empty]
	probeReceived atomic.Bool
	publisher     *workerpool.Coalescer
	peers         atomic.Pointer[[]string]

	mu              sync.Mutex
	streams         map[string]*stream       // by receiver
	partialBatches  map[string]*partialBatch // by sender
	lastSequence    uint64                   // the source of Message.sequence
	publishedBytes  uint64                   // the sum over all streams, past and present
	unfinishedCount int                      // of messages
	flushes         []*flush
	isRetryArmed    bool
}

// New returns a bus that receives nothing until Listen.
func New(redis *Redis, nodeID string) *Bus {
	b := &Bus{
		redis: redis, nodeID: nodeID, budget: nopBudget{}, handlers: map[string]handler{},
		streams: map[string]*stream{}, partialBatches: map[string]*partialBatch{},
	}
	b.peers.Store(new([]string))
	b.publisher = workerpool.NewCoalescer(b.publishBacklog)
	b.probes = NewTopic(b, wire.TopicProbe, func(string, *wire.Empty) { b.probeReceived.Store(true) })
	return b
}

// SetByteBudget must be called before the first message is sent, and before Listen.
func (b *Bus) SetByteBudget(budget ByteBudget) { b.budget = budget }

// SetPeers sets the other members of the cluster. The messages that are queued for a former member are undelivered.
func (b *Bus) SetPeers(peers []string) {
	formerPeers := *b.peers.Swap(&peers)
	b.mu.Lock()
	defer b.mu.Unlock()
	for node, s := range b.streams {
		if !b.isMember(node) && (slices.Contains(formerPeers, node) || !s.hasBacklog()) {
			b.dropBacklogLocked(s)
			delete(b.streams, node)
		}
	}
	for _, node := range formerPeers {
		if !b.isMember(node) {
			b.discardPartialBatchLocked(node)
		}
	}
}

func (b *Bus) isMember(node string) bool {
	return node == b.nodeID || slices.Contains(*b.peers.Load(), node)
}

func (b *Bus) channelName(node string) string { return b.redis.Key("to:" + node) }

func (b *Bus) getStreamLocked(node string) *stream {
	s := b.streams[node]
	if s == nil {
		// An acknowledgement for an earlier stream to node is below this position, and so has no effect.
		s = newStream(node, b.publishedBytes)
		b.streams[node] = s
	}
	return s
}

// A flush waits for the messages up to lastSequence.
type flush struct {
	lastSequence   uint64
	remainingCount int
	done           chan struct{}
}

// Flush waits until the messages that are queued now have been published or dropped, for at most RequestTimeout.
func (b *Bus) Flush() {
	b.mu.Lock()
	f := &flush{lastSequence: b.lastSequence, remainingCount: b.unfinishedCount, done: make(chan struct{})}
	if f.remainingCount == 0 {
		b.mu.Unlock()
		return
	}
	b.flushes = append(b.flushes, f)
	b.mu.Unlock()
	select {
	case <-f.done:
	case <-time.After(RequestTimeout):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flushes = slices.DeleteFunc(b.flushes, func(other *flush) bool { return other == f })
}
