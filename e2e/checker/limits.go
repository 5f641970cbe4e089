package checker

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// minLeaseTime is how long a node's permits are still counted after the node has failed.
const minLeaseTime = 6 * time.Second

// A permitInterval is a period throughout which the gateway must have counted a command as in flight.
type permitInterval struct {
	command    string
	start, end Time
}

// checkLimits requires that the two-way commands in flight exceed neither a device's limit nor the global one.
func checkLimits(x *index, report reportFunc) {
	for _, device := range slices.Sorted(maps.Keys(x.DeviceLimits)) {
		if peak := x.findPeak(device); len(peak) > x.DeviceLimits[device] {
			report(fmt.Sprintf("%s had %v in flight with maxInFlight=%d",
				device, peak, x.DeviceLimits[device]), peak...)
		}
	}
	if peak := x.findPeak(""); len(peak) > x.GlobalLimit {
		report(fmt.Sprintf("%v were in flight with limits.global=%d", peak, x.GlobalLimit), peak...)
	}
}

// findPeak returns the largest set of commands in flight at once to device, or to all devices if device is "".
func (x *index) findPeak(device string) (peak []string) {
	var intervals, open []permitInterval
	for _, c := range x.traces {
		// A retry or an unrelated message can release a permit at a time that the history does not show.
		if (device == "" || c.Device == device) && len(c.receipts) > 0 && len(c.calls) > 0 &&
			!c.OneWay && !c.BestEffort && c.Retries == 0 {
			intervals = append(intervals, permitInterval{c.Name, c.receipts[0].At, x.findEarliestRelease(c)})
		}
	}
	if device == "" && x.GlobalLimitRaisedAt != 0 {
		intervals = slices.DeleteFunc(intervals, func(i permitInterval) bool { return i.start >= x.GlobalLimitRaisedAt })
	}
	slices.SortFunc(intervals, func(a, b permitInterval) int { return cmp.Compare(a.start, b.start) })
	for _, next := range intervals {
		open = slices.DeleteFunc(append(open, next), func(other permitInterval) bool { return other.end <= next.start })
		if len(open) > len(peak) {
			peak = nil
			for _, interval := range open {
				peak = append(peak, interval.command)
			}
		}
	}
	return peak
}

// findEarliestRelease returns a lower bound of the time at which the gateway may stop counting c.
func (x *index) findEarliestRelease(c *trace) Time {
	start := c.earliestStart()
	timeout := cmp.Or(c.ReplyTimeout, c.Timeout)
	if x.Clustered {
		// A node that forwards a call reserves part of the timeout for the response.
		timeout = min(timeout-timeout/10, minLeaseTime)
	}
	release := start + timeout
	if c.Persistent {
		release = min(release, start+x.AttemptTimeout)
	}
	for _, message := range c.messages {
		release = min(release, message.At)
	}
	for _, fault := range x.Faults {
		if fault.ResetsPermits && fault.End >= start {
			release = min(release, fault.Start)
		}
	}
	for _, change := range x.findChanges(c) {
		if change.Kind == DeleteDevice && change.End >= start {
			release = min(release, change.Start)
		}
	}
	return release
}

// checkMaxFailures requires that a batch stops at maxFailures, or is rejected if it cannot observe failures.
func checkMaxFailures(x *index, report reportFunc) {
	type batchRequest struct {
		batch string
		start Time
	}
	failedCommands := map[batchRequest][]string{}
	for _, request := range x.Requests {
		c := x.tracesByName[request.Command]
		if request.Kind != Call || c.MaxFailures == 0 {
			continue
		}
		if c.Persistent && request.isSuccess() && c.BatchIndex == 0 && !request.Replayed {
			report(fmt.Sprintf("%s was accepted with persistent=true and maxFailures=%d",
				c.Batch, c.MaxFailures), c.Name)
		}
		failed := request.Status == http.StatusBadGateway || request.Status == http.StatusGatewayTimeout
		// A repeat whose lookup of the idempotency key times out is a 504 too, although it has sent nothing.
		isReceived := slices.ContainsFunc(c.receipts, func(receipt Receipt) bool { return receipt.At >= request.Start })
		if !failed || request.Replayed || request.reportsNotSent() || !isReceived {
			continue
		}
		key := batchRequest{c.Batch, request.Start}
		failedCommands[key] = append(failedCommands[key], c.Name)
		// The concurrency defaults to maxFailures, so maxFailures-1 other calls may be open when the batch stops.
		if len(failedCommands[key]) == 2*c.MaxFailures {
			report(fmt.Sprintf("%s continued after maxFailures=%d", c.Batch, c.MaxFailures), failedCommands[key]...)
		}
	}
}

// checkWaitForDevice requires that a waitForDevice call stays in the queue while its device is offline.
func checkWaitForDevice(x *index, report reportFunc) {
	for _, c := range x.traces {
		if !c.WaitForDevice || len(c.calls) != 1 {
			continue
		}
		call := c.calls[0]
		elapsed := call.End - call.Start
		if call.Code == "device_offline" && elapsed < (c.Timeout-c.ReplyTimeout)/2 && !x.mayBeOvertaken(c) {
			report(fmt.Sprintf("%s got device_offline after %v with timeout=%v", c.Name, elapsed, c.Timeout), c.Name)
		}
	}
}

// mayBeOvertaken reports whether a closed connection returned c when a later command may already have run. Queueing c
// again would then break their order.
func (x *index) mayBeOvertaken(c *trace) bool {
	call := c.calls[0]
	if !strings.HasPrefix(call.Detail, "the device disconnected before") {
		return false
	}
	return slices.ContainsFunc(x.Requests, func(r Request) bool {
		other := x.tracesByName[r.Command]
		overlaps := r.Kind == Call && other != c && r.Start < call.End && r.End > call.Start
		return overlaps && other.Device == c.Device && (r.Delivery != "not_sent" || len(other.receipts) > 0)
	})
}

// checkOrder requires that a device receives commands in the order of their admission.
func checkOrder(x *index, report reportFunc) {
	arrivedByDevice := map[string][]*trace{}
	for _, receipt := range x.Receipts {
		c := x.tracesByName[receipt.Command]
		if c == nil || len(c.calls) == 0 || receipt != c.receipts[0] {
			continue
		}
		overtaking, found := findFirst(arrivedByDevice[c.Device], c.mustPrecede)
		if found && !x.mayBeDelayed(c) {
			report(fmt.Sprintf("%s arrived before %s, which was admitted earlier", overtaking.Name, c.Name),
				c.Name, overtaking.Name)
		}
		arrivedByDevice[c.Device] = append(arrivedByDevice[c.Device], c)
	}
}

// mustPrecede reports whether c provably entered the same queue before other.
func (c *trace) mustPrecede(other *trace) bool {
	// Persistent commands have their own queue, and the first receipt of a command with retries may be a resend.
	// A deferred command enters the queue later.
	if c.Persistent != other.Persistent || c.Retries > 0 || c.NotBefore != 0 {
		return false
	}
	if c.Batch != "" && c.Batch == other.Batch && len(c.calls) == 1 && c.calls[0].isSuccess() {
		return c.BatchIndex < other.BatchIndex
	}
	return c.latestAdmission() < other.earliestStart()
}

// mayBeDelayed reports whether a paused process may have held c while another node or connection took over.
func (x *index) mayBeDelayed(c *trace) bool {
	return !x.isDirect() && slices.ContainsFunc(x.Faults, func(fault Fault) bool {
		return fault.PausesProcess && fault.overlaps(c.earliestStart(), c.receipts[0].At)
	})
}
