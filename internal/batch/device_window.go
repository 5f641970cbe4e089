package batch

import (
	"math"

	"github.com/twoway/twoway/internal/calls"
)

// deviceWindow admits as many of a source's calls as the device has permits. The others are deferred here, not in
// the device's queue, where they would use up their timeouts and delay other callers.
type deviceWindow struct {
	permitCount int // zero until a second call needs it
	openWeight  int
	deferred    []*Call
	isReady     bool // it is in Scheduler.readyWindows
}

// tryAdmit reports whether call fits beside the open calls. A call of any weight fits alone.
func (w *deviceWindow) tryAdmit(call *Call, service *calls.Service) bool {
	weight := call.getWeight()
	if w.openWeight > 0 {
		if w.permitCount == 0 {
			w.permitCount = service.GetDevicePermits(call.Device)
		}
		if weight > w.permitCount-w.openWeight {
			return false
		}
	}
	w.openWeight += weight
	return true
}

func (w *deviceWindow) release(call *Call) { w.openWeight -= call.getWeight() }

func (w *deviceWindow) isEmpty() bool { return w.openWeight == 0 && len(w.deferred) == 0 }

func (c *Call) getWeight() int {
	if c.Request.Persistent {
		return math.MaxInt // all permits, because the command enters the device's queue only when it is stored
	}
	return max(1, c.Request.Weight)
}
