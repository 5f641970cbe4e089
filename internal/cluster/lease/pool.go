package lease

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/base/limit"
)

const (
	// minPrefetch is how many permits a node requests beyond those in use, so that most calls need no sync.
	minPrefetch = 256
	// minAcquireTime is long enough to obtain a permit that another node has prefetched.
	minAcquireTime = 250 * time.Millisecond
)

// Pool is a cluster-wide semaphore that implements rpc.Pool. The node leases a share of the permits, and reuses them
// until another node has a waiter that the free permits do not cover.
type Pool struct {
	lease       *Lease
	permits     limit.Semaphore // its size is the share, or zero while isContended
	isContended atomic.Bool     // each permit returns to Redis after one use
	isStarved   atomic.Bool     // Redis has recorded that this node has waiters
	isExhausted atomic.Bool     // at the last sync, the demand of all nodes exceeded the limit

	mu               sync.Mutex
	limit            int
	hasNotifiedPeers bool // that this node has waiters
}

type poolRequest struct {
	Limit     int   `json:"limit"`
	Retained  int   `json:"retained"`  // the part of its share that the node keeps
	Demand    int   `json:"demand"`    // its permits in use, plus Requested
	Requested int   `json:"requested"` // additional permits for its waiters
	Since     int64 `json:"since"`     // the cluster time at which the oldest waiter arrived
	Prefetch  int   `json:"prefetch"`  // further permits, of those that no waiter needs
}

type poolGrant struct {
	Granted     int    `json:"granted"`
	IsContended bool   `json:"contended"`
	IsExhausted bool   `json:"exhausted"`
	NextNode    string `json:"next_node"` // the node that is entitled to the free permits
}

// NewPool adds a pool to the lease, before Run.
func (l *Lease) NewPool(name string) *Pool {
	l.pools[name] = &Pool{lease: l}
	return l.pools[name]
}

type permit struct {
	limit.Permit
	pool *Pool
}

// Acquire implements rpc.Pool.
func (p *Pool) Acquire(weight int, onGranted func()) limit.Permit {
	local := p.permits.Acquire(weight, onGranted)
	if !p.isStarved.Load() && !local.Held() {
		p.lease.triggerSync()
	}
	return permit{local, p}
}

func (p permit) Release() {
	p.Permit.Release()
	if p.pool.isContended.Load() {
		p.pool.lease.triggerSync()
	}
}

// Resize implements rpc.Pool.
func (p *Pool) Resize(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if size < p.limit {
		p.permits.Resize(0)
	}
	p.limit = size
	p.lease.triggerSync()
}

// Usage implements rpc.Pool. It counts only this node's permits and waiters.
func (p *Pool) Usage() limit.Usage {
	usage := p.permits.Usage()
	p.mu.Lock()
	defer p.mu.Unlock()
	usage.Limit = p.limit
	return usage
}

// MinAcquireTime implements rpc.Pool.
func (p *Pool) MinAcquireTime() time.Duration { return minAcquireTime }

// IsTransferPending implements rpc.Pool.
func (p *Pool) IsTransferPending() bool {
	if p.isExhausted.Load() {
		return false
	}
	p.lease.triggerSync() // the demand of other nodes may have grown since the last sync
	return true
}

// buildRequest shrinks the semaphore first, so that the node never uses a permit that the request returns to Redis.
func (p *Pool) buildRequest(isNewTerm bool) poolRequest {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isStarved.Store(false)
	usage := p.permits.Usage()
	targetShare := usage.InFlight + max(usage.InFlight, minPrefetch)
	size := min(usage.Limit, targetShare)
	if isNewTerm {
		size = 0
	}
	p.permits.Resize(size)
	usage = p.permits.Usage()
	request := poolRequest{Limit: p.limit, Retained: max(size, usage.InFlight), Requested: usage.Waiting}
	request.Demand = usage.InFlight + usage.Waiting
	request.Prefetch = max(0, targetShare-request.Retained)
	if request.Requested > 0 {
		request.Since = p.lease.View().ToClusterTime(p.permits.WaitingSince())
	}
	return request
}

func (p *Pool) applyGrant(request poolRequest, grant poolGrant) {
	p.mu.Lock()
	defer p.mu.Unlock()
	share := request.Retained + grant.Granted
	p.isContended.Store(grant.IsContended)
	p.isExhausted.Store(grant.IsExhausted)
	switch {
	case p.limit < request.Limit: // the grant is based on a limit that Resize has lowered since
	case grant.IsContended:
		// Serve the waiters that the grant covers, and then prevent the reuse of their permits.
		p.permits.Resize(min(share, p.permits.Usage().InFlight+grant.Granted))
		p.permits.Resize(0)
		if p.permits.Usage().InFlight < share {
			p.lease.triggerSync()
		}
	default:
		p.permits.Resize(share)
	}
	isStarved := grant.Granted < request.Requested
	p.isStarved.Store(isStarved)
	if isStarved && !p.hasNotifiedPeers {
		// The other nodes must return their prefetched permits, and stop reusing the rest.
		p.lease.requestSync(p.lease.View().Peers...)
	} else if grant.NextNode != "" {
		p.lease.requestSync(grant.NextNode)
	}
	p.hasNotifiedPeers = isStarved
}
