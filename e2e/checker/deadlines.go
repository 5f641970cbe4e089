package checker

import (
	"fmt"
	"time"
)

// DeadlineAllowance is how long after its timeout a call may end: the 0.5 s for which it may wait for the database or
// another node, and 1.5 s for scheduling. The delays of the call's own node are added to it.
const DeadlineAllowance = 2 * time.Second

// checkDeadlines requires that each call ends by its timeout. A call of a batch has no observable start.
func checkDeadlines(x *index, report reportFunc) {
	for _, c := range x.traces {
		call, found := findFirst(c.calls, func(call Request) bool {
			overrun := call.End - call.Start - c.Timeout - DeadlineAllowance
			return overrun > 0 && overrun > x.sumDelays(call.Node, call.Start, call.End)
		})
		if found && c.Batch == "" {
			report(fmt.Sprintf("%s was open for %v with timeout=%v", c.Name, call.End-call.Start, c.Timeout), c.Name)
		}
	}
}

// sumDelays returns how much of the time from start to end node spent in a Delay.
func (x *index) sumDelays(node string, start, end Time) (sum time.Duration) {
	for _, delay := range x.Delays {
		if delay.Node == node {
			sum += max(0, min(end, delay.End)-max(start, delay.Start))
		}
	}
	return sum
}
