package rpc

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/pending"
)

// MaxProgressBytes is the size of the largest progress message whose body is kept.
const MaxProgressBytes = 16 << 10

// A call's progress is reported under a token bucket. A message costs one token, and one more for each
// progressBytesPerToken.
const (
	progressTokensPerSecond = 20
	progressTokenBurst      = 128
	progressBytesPerToken   = 4 << 10
)

// Progress is a device's report on a command that it is still executing. It is immutable.
type Progress struct {
	Body []byte // nil if the message was too large
	JSON bool
	At   time.Time
}

// Size is the length of the body. p may be nil.
func (p *Progress) Size() int {
	if p == nil {
		return 0
	}
	return len(p.Body)
}

// TimeoutRenewer is a Journal whose call's timeout restarts with each progress message.
type TimeoutRenewer interface {
	// RenewTimeout returns the new timeout, counted from now.
	RenewTimeout() time.Duration
}

// OnProgress sets the listener for the progress of open calls. Call it before s is in use. The calls of listener for
// one request are serialized, and precede its completion callback. listener must neither block nor complete a call.
func (s *Service) OnProgress(listener func(*Request, *Progress)) { s.progressListener = listener }

// handleProgress reports whether a call is waiting for the reply with key.
func (s *Service) handleProgress(key pending.Key, message Reply) (isMatched bool) {
	c, ok := s.pending.Get(key)
	if !ok {
		if q := s.findQueue(key.Device); q != nil {
			q.restartPause()
		}
		return false
	}
	d := c.dispatch.Load()
	isWritten := d.acknowledge()
	if !isWritten {
		return false
	}
	if c.isOneWay { // it waits only for proof of delivery
		return c.tryComplete(Reply{})
	}
	reporter, isFirst := c.getProgressReporter()
	if reporter == nil {
		return false
	}
	if isFirst {
		d.Delivered(Acknowledged)
	}
	if renewer, ok := c.journal.(TimeoutRenewer); ok {
		s.pending.SetDeadline(key, c, time.Now().Add(renewer.RenewTimeout()))
	}
	reporter.add(message)
	return true
}

// getProgressReporter creates the reporter on its first call. It returns nil if c has completed.
func (c *call) getProgressReporter() (reporter *progressReporter, isNew bool) {
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	if !c.isDispatched() {
		return nil, false
	}
	isNew = c.progress == nil
	if isNew {
		c.progress = &progressReporter{
			service: c.queue.service, request: c.result.Request,
			limiter: rate.NewLimiter(progressTokensPerSecond, progressTokenBurst),
		}
	}
	return c.progress, isNew
}

// A progressReporter passes one call's progress to Service.progressListener at a bounded rate. A message over that
// rate replaces the one that is delayed, so the latest is always reported.
type progressReporter struct {
	service *Service
	limiter *rate.Limiter

	mu      sync.Mutex
	request *Request    // nil once closed
	latest  *Progress   // counted against Limits.Bytes
	timer   *time.Timer // set while latest has not been reported
}

func (r *progressReporter) add(message Reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.request == nil {
		return
	}
	memory := r.service.memory
	memory.Release(r.request.Key.Name, r.latest.Size())
	r.latest = &Progress{Body: message.Body, JSON: message.JSON, At: time.Now()}
	if err := memory.ReserveReply(r.request.Key.Name, r.latest.Size()); err != nil {
		r.latest.Body = nil
	}
	if r.timer != nil {
		return
	}
	if r.limiter.Tokens() >= 1 {
		r.reportLocked()
		return
	}
	delay := (1 - r.limiter.Tokens()) / progressTokensPerSecond * float64(time.Second)
	r.timer = time.AfterFunc(time.Duration(delay), r.reportDelayed)
}

func (r *progressReporter) reportDelayed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.request != nil {
		r.reportLocked()
	}
}

// reportLocked may overdraw the bucket, so that each message is charged for its own size.
func (r *progressReporter) reportLocked() {
	r.timer = nil
	r.limiter.ReserveN(time.Now(), 1+r.latest.Size()/progressBytesPerToken)
	r.service.progressListener(r.request, r.latest)
}

// close reports a delayed message at once, and returns the latest one, or nil.
func (r *progressReporter) close() *Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.timer != nil {
		r.timer.Stop()
		r.reportLocked()
	}
	latest := r.latest
	r.service.memory.Release(r.request.Key.Name, latest.Size())
	r.request = nil
	r.latest = nil
	return latest
}
