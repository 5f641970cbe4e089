package webhook

import (
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const (
	initialRetryDelay = time.Second
	// maxProbeDelay bounds how late the recovery of an endpoint is noticed.
	maxProbeDelay = 15 * time.Second
	// An event's longest delay grows by retryDelayPerEvent for each event that awaits a retry, so a few events are
	// retried soon, and many that are always rejected cost few requests.
	retryDelayPerEvent = 2 * time.Second
	maxRetryDelay      = time.Hour

	minWindow = 8
	// The circuit opens after this many failed first attempts without a success.
	failureThreshold   = 16
	rejectionThreshold = 1000
)

func newBackoff(maxDelay time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: initialRetryDelay, Multiplier: 2, MaxInterval: maxDelay}
}

// computeRetryDelay returns the delay after an event's failureCount failures, while retryCount events await a retry.
func computeRetryDelay(failureCount, retryCount int64) (delay time.Duration) {
	maxDelay := min(max(time.Duration(retryCount)*retryDelayPerEvent, maxProbeDelay), maxRetryDelay)
	delays := newBackoff(maxDelay)
	for ; failureCount > 0 && delay < maxDelay; failureCount-- {
		delay = delays.NextBackOff()
	}
	return delay
}

// A throttle is one webhook's concurrency window and circuit breaker. While the circuit is open, one probe is sent at a
// time.
type throttle struct {
	maxWindow, window            int
	failureCount, rejectionCount int
	probeDelays                  *backoff.ExponentialBackOff // nil while the circuit is closed
	nextProbeAt                  time.Time
}

func newThrottle(maxWindow int) throttle {
	return throttle{maxWindow: maxWindow, window: min(minWindow, maxWindow)}
}

func (t *throttle) isOpen() bool { return t.probeDelays != nil }

func (t *throttle) allowsRequest(inFlightCount int, now time.Time) bool {
	if t.isOpen() {
		return inFlightCount == 0 && !now.Before(t.nextProbeAt)
	}
	return inFlightCount < t.window
}

func (t *throttle) recordSuccess() {
	*t = throttle{maxWindow: t.maxWindow, window: min(t.window+1, t.maxWindow)}
}

// recordFailure never opens the circuit for a retry, so events that always fail do not delay new ones.
func (t *throttle) recordFailure(status int, isRetry bool, now time.Time) {
	switch {
	case t.isOpen():
		if !now.Before(t.nextProbeAt) { // otherwise the request preceded the opening
			t.nextProbeAt = now.Add(t.probeDelays.NextBackOff())
		}
		return
	case isRetry:
		return
	case isEventRejection(status):
		t.rejectionCount++
	default:
		t.failureCount++
		t.window = min(max(t.window/2, minWindow), t.maxWindow)
	}
	if t.failureCount >= failureThreshold || t.rejectionCount >= rejectionThreshold {
		t.probeDelays = newBackoff(maxProbeDelay)
		t.nextProbeAt = now.Add(t.probeDelays.NextBackOff())
	}
}

// isEventRejection reports whether status usually concerns the event rather than the endpoint.
func isEventRejection(status int) bool {
	switch status {
	case http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return true
	}
	return false
}
