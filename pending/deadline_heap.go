package pending

import "time"

type entry[W comparable] struct {
	key       Key
	waiter    W
	deadline  time.Duration // after Map.epoch
	heapIndex int
}

// deadlineHeap implements heap.Interface, with the earliest deadline first.
type deadlineHeap[W comparable] []*entry[W]

func (h deadlineHeap[W]) Len() int           { return len(h) }
func (h deadlineHeap[W]) Less(i, j int) bool { return h[i].deadline < h[j].deadline }

func (h deadlineHeap[W]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex = i
	h[j].heapIndex = j
}

func (h *deadlineHeap[W]) Push(value any) {
	added := value.(*entry[W])
	added.heapIndex = len(*h)
	*h = append(*h, added)
}

func (h *deadlineHeap[W]) Pop() any {
	lastIndex := len(*h) - 1
	last := (*h)[lastIndex]
	(*h)[lastIndex] = nil
	*h = (*h)[:lastIndex]
	return last
}
