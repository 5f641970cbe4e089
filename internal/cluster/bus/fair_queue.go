package bus

import "container/heap"

// A fairQueue implements weighted fair queuing with equal weights. It orders messages by the virtual time at which each
// would be complete if all flows were sent concurrently, so a small message does not wait for other flows' large ones.
type fairQueue struct {
	messages    messageHeap
	flows       map[string]flowState // only flows with queued messages
	virtualTime uint64               // the bytes that each flow has been entitled to
}

type flowState struct {
	lastFinishTime uint64
	queuedBytes    int
}

func (q *fairQueue) add(m *Message) {
	flow := q.flows[m.options.Flow]
	m.finishTime = max(q.virtualTime, flow.lastFinishTime) + uint64(m.size)
	q.flows[m.options.Flow] = flowState{lastFinishTime: m.finishTime, queuedBytes: flow.queuedBytes + m.size}
	heap.Push(&q.messages, m)
}

// peek returns the next message, or nil.
func (q *fairQueue) peek() *Message {
	if len(q.messages) == 0 {
		return nil
	}
	return q.messages[0]
}

// pop removes the next message of a queue that is not empty.
func (q *fairQueue) pop() *Message {
	m := q.messages[0]
	q.virtualTime += uint64(m.size/len(q.flows)) + 1
	q.remove(m)
	return m
}

func (q *fairQueue) remove(m *Message) {
	heap.Remove(&q.messages, m.heapIndex)
	flow := q.flows[m.options.Flow]
	flow.queuedBytes -= m.size
	if flow.queuedBytes == 0 {
		delete(q.flows, m.options.Flow)
	} else {
		q.flows[m.options.Flow] = flow
	}
}

// messageHeap implements heap.Interface.
type messageHeap []*Message

func (h *messageHeap) Len() int { return len(*h) }

func (h *messageHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.finishTime < b.finishTime || (a.finishTime == b.finishTime && a.sequence < b.sequence)
}

func (h *messageHeap) Swap(i, j int) {
	messages := *h
	messages[i], messages[j] = messages[j], messages[i]
	messages[i].heapIndex = i
	messages[j].heapIndex = j
}

func (h *messageHeap) Push(element any) {
	m := element.(*Message)
	m.heapIndex = len(*h)
	*h = append(*h, m)
}

func (h *messageHeap) Pop() any {
	last := len(*h) - 1
	m := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	m.heapIndex = -1
	return m
}
