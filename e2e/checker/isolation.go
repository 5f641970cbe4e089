package checker

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

// minLeaseLossDelay is the shortest Delay after which a node may have lost its lease or its devices' connections.
const minLeaseLossDelay = 2 * time.Second

// checkIsolation requires that a flood causes no rejection of another key's request. The flood's own requests are not
// in the history, and the other traffic stays far below the shared limits.
func checkIsolation(x *index, report reportFunc) {
	for _, flood := range x.Faults {
		if !flood.IsFlood {
			continue
		}
		for _, request := range x.Requests {
			if flood.overlaps(request.Start, request.Start) && x.isRejectedBySharedResource(request) {
				report(fmt.Sprintf("during %q, a %s of %s with key %s got %s: %s",
					flood.Name, request.Kind, request.Command, request.Key, request.Code, request.Detail), request.Command)
				break
			}
		}
	}
}

func (x *index) isRejectedBySharedResource(request Request) bool {
	if request.Status == http.StatusOK {
		return false // a read of a record, whose call may have been rejected before the flood
	}
	c := x.tracesByName[request.Command]
	switch request.Code {
	case "gateway_busy", "rate_limited":
		return true
	case "device_busy", "bad_reply":
		return c.Control
	case "unavailable":
		isTimeout := request.Kind == Call && request.End-request.Start >= c.Timeout // the database may have no CPU time
		return c.Control && !isTimeout && !slices.ContainsFunc(x.Delays, request.mayFailFrom)
	}
	return false
}

// mayFailFrom reports whether the lack of CPU time that delay shows may have made the database or a node miss r.
func (r Request) mayFailFrom(delay Delay) bool {
	recoveredAt := delay.End
	if delay.End-delay.Start >= minLeaseLossDelay {
		recoveredAt += maxRecoveryTime
	}
	return delay.Start <= r.End && r.Start <= recoveredAt
}

// checkMemory requires that a node's RSS stays under twice limits.bytes, plus its RSS before the floods. It reports
// only the first excess of each node, since RSS falls slowly.
func checkMemory(x *index, report reportFunc) {
	isReported := map[string]bool{} // by node
	for _, peak := range x.MemoryPeaks {
		if peak.PeakMiB >= 2*x.BytesLimitMiB+peak.IdleMiB && !isReported[peak.Node] {
			isReported[peak.Node] = true
			report(fmt.Sprintf("during %q, %s grew from %d to %d MiB with limits.bytes=%dMiB",
				peak.Flood, peak.Node, peak.IdleMiB, peak.PeakMiB, x.BytesLimitMiB))
		}
	}
}
