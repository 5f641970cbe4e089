package bus

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/cluster/redistest"
)

type countingBudget struct{ atomic.Int64 }

func (b *countingBudget) ForceReserve(_ string, n int) { b.Add(int64(n)) }
func (b *countingBudget) Release(_ string, n int)      { b.Add(-int64(n)) }

type testBody struct {
	Name    string `cbor:"1,keyasint"`
	Padding []byte `cbor:"2,keyasint"`
}

// A testNode records the names of the messages that it receives. Its handler waits while pauseMu is locked.
type testNode struct {
	*Bus
	topic   *Topic[testBody]
	queries *Endpoint[int, []byte]
	budget  countingBudget
	pauseMu sync.Mutex

	namesMu sync.Mutex
	names   []string
}

// startNodes runs count nodes named "0", "1" and so on. Their Redis closes a subscription as soon as its buffer reaches
// the default soft limit.
func startNodes(t *testing.T, count int) (nodes []*testNode) {
	url := redistest.Start(t, "--client-output-buffer-limit", "pubsub 8mb 0 0")
	var ids []string
	for i := range count {
		ids = append(ids, fmt.Sprint(i))
	}
	for i, id := range ids {
		redis, err := NewRedis(url, "test")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(redis.Close)
		n := &testNode{Bus: New(redis, id)}
		n.SetByteBudget(&n.budget)
		n.SetPeers(slices.Concat(ids[:i], ids[i+1:]))
		n.topic = NewTopic(n.Bus, "test", n.handleMessage)
		n.queries = NewQueryEndpoint(n.Bus, "query", func(_ string, size int) []byte { return make([]byte, size) })
		n.startListening(t)
		nodes = append(nodes, n)
	}
	return nodes
}

func (n *testNode) startListening(t *testing.T) {
	waitUntil(t, "Redis accepts connections", func() bool {
		_, err := n.redis.Client()
		return err == nil
	})
	ctx, cancel := context.WithCancel(context.Background())
	var isSubscribed atomic.Bool
	var listener sync.WaitGroup
	listener.Go(func() {
		err := n.Listen(ctx, func() { isSubscribed.Store(true) })
		if ctx.Err() == nil {
			t.Errorf("the subscription of node %s ended: %v", n.nodeID, err)
		}
	})
	t.Cleanup(func() {
		cancel()
		listener.Wait()
	})
	waitUntil(t, "the node is subscribed", isSubscribed.Load)
}

func (n *testNode) handleMessage(sender string, body *testBody) {
	n.pauseMu.Lock()
	defer n.pauseMu.Unlock()
	n.namesMu.Lock()
	defer n.namesMu.Unlock()
	n.names = append(n.names, sender+":"+body.Name)
}

func (n *testNode) listNames() []string {
	n.namesMu.Lock()
	defer n.namesMu.Unlock()
	return slices.Clone(n.names)
}

func (n *testNode) waitForCount(t *testing.T, count int) []string {
	t.Helper()
	waitUntil(t, fmt.Sprint(count, " messages arrive"), func() bool { return len(n.listNames()) >= count })
	return n.listNames()
}

func (n *testNode) send(node, name string, size int, options SendOptions) *Message {
	return n.topic.SendWithOptions(node, &testBody{name, make([]byte, size)}, options)
}

func (n *testNode) waitUntilBlocked(t *testing.T, node string) {
	t.Helper()
	waitUntil(t, "the window is full", func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return !n.streams[node].blockedSince.IsZero()
	})
}

// blockStream pauses receiver, and fills the window of n with the message "filler".
func (n *testNode) blockStream(t *testing.T, receiver *testNode, options SendOptions) (resume func()) {
	t.Helper()
	receiver.pauseMu.Lock()
	resume = sync.OnceFunc(receiver.pauseMu.Unlock)
	t.Cleanup(resume)
	n.send(receiver.nodeID, "pause", 0, SendOptions{})
	n.send(receiver.nodeID, "filler", receiveWindowBytes, options)
	n.waitUntilBlocked(t, receiver.nodeID)
	return resume
}

func (n *testNode) waitUntilBudgetIsFree(t *testing.T) {
	t.Helper()
	waitUntil(t, "all bytes are released", func() bool { return n.budget.Load() == 0 })
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timeout while waiting until " + description)
		}
	}
}

func TestSeveralSendersStayBelowTheOutputBufferLimit(t *testing.T) {
	nodes := startNodes(t, 5)
	receiver, senders := nodes[0], nodes[1:]
	sizes := []int{0, 9 << 20, 200_000, 10, 1 << 20}
	receiver.pauseMu.Lock()
	for _, sender := range senders {
		for i, size := range sizes {
			sender.send("0", fmt.Sprint(i), size, SendOptions{})
		}
	}
	for _, sender := range senders {
		sender.waitUntilBlocked(t, "0")
	}
	receiver.pauseMu.Unlock()
	names := receiver.waitForCount(t, len(senders)*len(sizes))
	for _, sender := range senders {
		var actual []string
		for _, name := range names {
			if index, isOwn := strings.CutPrefix(name, sender.nodeID+":"); isOwn {
				actual = append(actual, index)
			}
		}
		if expected := []string{"0", "1", "2", "3", "4"}; !slices.Equal(actual, expected) {
			t.Errorf("node %s delivered %q, expected %q", sender.nodeID, actual, expected)
		}
		sender.waitUntilBudgetIsFree(t)
	}
	receiver.waitUntilBudgetIsFree(t)
}

func TestQueuedMessagesAreWithdrawnAndScheduledByFlow(t *testing.T) {
	nodes := startNodes(t, 2)
	receiver, sender := nodes[0], nodes[1]
	resume := sender.blockStream(t, receiver, SendOptions{})
	sender.send("0", "large", 200_000, SendOptions{Flow: "a"})
	sender.send("0", "after large", 0, SendOptions{Flow: "a"})
	withdrawn := sender.send("0", "withdrawn", 0, SendOptions{Flow: "b"})
	sender.send("0", "dropped", 0, SendOptions{Flow: "b", TryBegin: func() bool { return false }})
	small := sender.send("0", "small", 0, SendOptions{Flow: "b", RetainedBytes: 1})
	wasWithdrawn := withdrawn.Withdraw()
	resume()
	actual := receiver.waitForCount(t, 5)
	expected := []string{"1:pause", "1:filler", "1:small", "1:large", "1:after large"}
	if !slices.Equal(actual, expected) {
		t.Errorf("received %q, expected %q", actual, expected)
	}
	wasWithdrawnAfterDelivery := small.Withdraw()
	if !wasWithdrawn || wasWithdrawnAfterDelivery {
		t.Errorf("Withdraw returned %t in the queue and %t after the delivery", wasWithdrawn, wasWithdrawnAfterDelivery)
	}
}

func TestBacklogOfDepartedPeerIsUndelivered(t *testing.T) {
	nodes := startNodes(t, 2)
	receiver, sender := nodes[0], nodes[1]
	var undeliveredCount atomic.Int64
	options := SendOptions{OnUndelivered: func() { undeliveredCount.Add(1) }}
	resume := sender.blockStream(t, receiver, options)
	sender.send("0", "queued", 0, options)
	sender.SetPeers(nil)
	sender.send("absent", "without a subscriber", 2*receiveWindowBytes, options)
	waitUntil(t, "three messages are undelivered", func() bool { return undeliveredCount.Load() == 3 })
	resume()
	sender.send("0", "later", 1<<20, options)
	actual := receiver.waitForCount(t, 2)
	if expected := []string{"1:pause", "1:later"}; !slices.Equal(actual, expected) {
		t.Errorf("received %q, expected %q", actual, expected)
	}
	sender.waitUntilBudgetIsFree(t)
	receiver.waitUntilBudgetIsFree(t)
}

func TestStreamResumesAfterLostFrames(t *testing.T) {
	nodes := startNodes(t, 2)
	receiver, sender := nodes[0], nodes[1]
	sender.mu.Lock()
	sender.getStreamLocked("0").sentPosition += receiveWindowBytes
	sender.mu.Unlock()
	sender.send("0", "next", 0, SendOptions{})
	receiver.waitForCount(t, 1)
}

func TestOptionalMessagesAreBoundedForEachPeer(t *testing.T) {
	nodes := startNodes(t, 3)
	paused, healthy, sender := nodes[0], nodes[1], nodes[2]
	sender.blockStream(t, paused, SendOptions{})
	body := &testBody{Padding: make([]byte, 1<<20)}
	const expectedCount = maxOptionalBytes >> 20
	for i := range expectedCount + 2 {
		isQueued := sender.topic.TrySend("0", body)
		if isQueued != (i < expectedCount) {
			t.Fatalf("TrySend of message %d returned %t", i, isQueued)
		}
	}
	sender.topic.TrySend(Broadcast, body)
	healthy.waitForCount(t, 1)
}

func TestQueryResponseMayExceedTheOutputBufferLimit(t *testing.T) {
	nodes := startNodes(t, 2)
	const size = 9 << 20
	response := make(chan *[]byte)
	nodes[0].queries.StartRequest("1", "", size, time.Minute, func(body *[]byte, _ bool) { response <- body })
	if body := <-response; body == nil || len(*body) != size {
		t.Fatal("the response is missing or incomplete")
	}
	responses, timedOut := nodes[0].queries.RequestAll([]string{"1", "absent"}, 1)
	if len(responses) != 1 || timedOut {
		t.Errorf("RequestAll returned %d responses and timedOut %t, expected 1 and false", len(responses), timedOut)
	}
}
