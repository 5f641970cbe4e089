package jobs

import "sync"

// A slotPool limits the open commands of several jobs together, and divides them evenly among those that need any.
// The zero value is ready.
type slotPool struct {
	mu        sync.Mutex
	heldCount int
	holders   map[*runner]slotHolding
}

type slotHolding struct {
	count     int
	isWaiting bool
}

// resizeHolding makes r hold openCount slots and as many as requestedCount further ones, whose number it returns.
// If that is fewer than requestedCount, r is woken when another runner releases a slot.
func (p *slotPool) resizeHolding(r *runner, poolSize, openCount, requestedCount int) (grantedCount int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	previous, wasHolder := p.holders[r]
	delete(p.holders, r)
	p.heldCount += openCount - previous.count
	share := max(1, poolSize/(len(p.holders)+1))
	grantedCount = max(0, min(requestedCount, poolSize-p.heldCount, share-openCount))
	p.heldCount += grantedCount
	holding := slotHolding{count: openCount + grantedCount, isWaiting: grantedCount < requestedCount}
	isHolder := holding != slotHolding{}
	if holding.count < previous.count || (wasHolder && !isHolder) {
		for other, otherHolding := range p.holders {
			if otherHolding.isWaiting {
				other.wakeUp()
			}
		}
	}
	if isHolder {
		if p.holders == nil {
			p.holders = map[*runner]slotHolding{}
		}
		p.holders[r] = holding
	}
	return grantedCount
}
