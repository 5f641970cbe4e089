package e2e

import "time"

const (
	// maxSchedulingDelay is about the mean delay of a goroutine's wakeup on a machine whose processors are just busy.
	maxSchedulingDelay   = 3 * time.Millisecond
	maxOperationInterval = 200 * time.Millisecond
)

// A trafficPacer spaces the operations of the random traffic, more widely while the machine is overloaded. Otherwise
// each database transaction there takes seconds, most operations time out, and few commands are left to check.
//
// It observes only the test's own scheduling delay, so a gateway that is slow for another reason gets the full load.
type trafficPacer struct {
	minInterval time.Duration
	meanDelay   time.Duration // an exponential moving average
}

func newTrafficPacer() *trafficPacer {
	if isRaceEnabled() {
		return &trafficPacer{minInterval: 24 * time.Millisecond} // three instrumented nodes need about two cores
	}
	return &trafficPacer{minInterval: 12 * time.Millisecond}
}

func (p *trafficPacer) getInterval() time.Duration {
	overload := float64(p.meanDelay) / float64(maxSchedulingDelay)
	return min(max(p.minInterval, time.Duration(overload*overload*float64(p.minInterval))), maxOperationInterval)
}

func (p *trafficPacer) waitForNextOperation() {
	const averagedSampleCount = 16
	dueAt := time.Now().Add(p.getInterval())
	time.Sleep(time.Until(dueAt))
	p.meanDelay += (time.Since(dueAt) - p.meanDelay) / averagedSampleCount
}
