package batch

import (
	"sync"

	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

const (
	// minOpenCalls lets a batch progress while the other batches of its key fill the window.
	minOpenCalls = 16
	// replyCountPerHalving is the number of small replies after which the estimate is half of sizes.reply.
	replyCountPerHalving = 16
)

// expectedUsage holds, for each API key, the bytes that the open calls of its batches are expected to need.
type expectedUsage struct {
	mu         sync.Mutex
	bytesByKey map[string]int
}

// add changes the bytes of keyName by change, and returns the new value.
func (e *expectedUsage) add(keyName string, change int) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.bytesByKey == nil {
		e.bytesByKey = map[string]int{}
	}
	total := e.bytesByKey[keyName] + change
	e.bytesByKey[keyName] = total
	if total == 0 {
		delete(e.bytesByKey, keyName)
	}
	return total
}

// A memoryWindow limits a batch's open calls to those whose params and replies would fit into limits.bytes, since a
// reply cannot be delayed once its command is sent. It assumes replies of sizes.reply until it has seen smaller ones.
type memoryWindow struct {
	service          *Service
	keyName          string
	replyCount       int
	largestReplySize int
}

func (w *memoryWindow) isFull(openCallCount int) bool {
	return openCallCount >= minOpenCalls && w.service.expected.add(w.keyName, 0) >= w.service.RPC.Memory().Size()
}

// reserve counts a call that is about to start, and returns the size to pass to release.
func (w *memoryWindow) reserve(request *record.CallRequest) (size int) {
	size = 2 * request.Size() // the transport encodes a copy
	if !request.OneWay && !request.Persistent {
		size += max(w.largestReplySize, w.service.MaxReplyBytes/(1+w.replyCount/replyCountPerHalving))
	}
	w.service.expected.add(w.keyName, size)
	return size
}

func (w *memoryWindow) release(size int, result record.CallResult) {
	w.service.expected.add(w.keyName, -size)
	if result.Delivery != rpc.NotSent && !result.OneWay {
		w.replyCount++
		w.largestReplySize = max(w.largestReplySize, len(result.Body))
	}
}
