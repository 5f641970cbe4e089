package cluster

import "sync"

const (
	maxReplyWindowBytes = 16 << 20
	// deviceShareDivisor limits a device to this fraction of the free bytes, so devices that flood leave some free.
	deviceShareDivisor = 32
	// replyOverhead approximates the memory of a forwarded reply without its body.
	replyOverhead = 1 << 10
)

// A replyWindow bounds the bytes of the forwarded replies that their owners have not yet acknowledged.
type replyWindow struct {
	mu            sync.Mutex
	released      sync.Cond
	totalBytes    int
	bytesByDevice map[string]int
}

func newReplyWindow() *replyWindow {
	w := &replyWindow{bytesByDevice: map[string]int{}}
	w.released.L = &w.mu
	return w
}

// acquire blocks while device has used up its share.
func (w *replyWindow) acquire(device string, size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.bytesByDevice[device]*deviceShareDivisor >= maxReplyWindowBytes-w.totalBytes {
		w.released.Wait()
	}
	w.totalBytes += size
	w.bytesByDevice[device] += size
}

func (w *replyWindow) release(device string, size int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.totalBytes -= size
	w.bytesByDevice[device] -= size
	if w.bytesByDevice[device] == 0 {
		delete(w.bytesByDevice, device)
	}
	w.released.Broadcast()
}
