package checker

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

const (
	maxRecoveryTime = 15 * time.Second // from the end of a fault until no node responds with 503
	maxExpiryDelay  = 15 * time.Second // from a persistent command's timeout until its record is final
)

// checkFinalRecords requires that each accepted command that must be stored has a record, and was not dropped.
func checkFinalRecords(x *index, report reportFunc) {
	for _, c := range x.traces {
		accepted, isAccepted := findFirst(c.calls, Request.isSuccess)
		if !isAccepted || (!c.Persistent && !c.Keyed) {
			continue
		}
		record := c.findFinalRead()
		if reason := x.explainLoss(c, accepted, record); reason != "" {
			report(fmt.Sprintf("%s got status %d, but %s", c.Name, accepted.Status, reason), c.Name)
		}
	}
}

// explainLoss returns why record is no valid last state of c, or "" if it is valid.
func (x *index) explainLoss(c *trace, accepted, record Request) string {
	cancelled := slices.ContainsFunc(c.requests, func(r Request) bool { return r.Kind == Cancel })
	withdrawn := cancelled || x.mayBeReplaced(c) || slices.ContainsFunc(x.findChanges(c), func(change Change) bool {
		return change.End >= c.earliestStart()
	})
	mayHaveExpired := record.End >= c.earliestStart()+c.Timeout
	switch {
	case record.Status != http.StatusOK:
		return fmt.Sprintf("the final read got status %d", record.Status)
	case !c.Persistent:
		return ""
	case record.State == "queued":
		return "it is still queued"
	case record.State == "running" && record.Start > max(accepted.End, c.NotBefore)+c.Timeout+maxExpiryDelay:
		return fmt.Sprintf("it is still running after timeout=%v", c.Timeout)
	case len(c.receipts) > 0 || withdrawn || mayHaveExpired:
		return ""
	case record.Delivery == "not_sent":
		return "it ended unsent without a cancellation, deletion, revocation or timeout"
	case record.State != "succeeded" && record.Attempts <= c.Retries:
		return fmt.Sprintf("it never arrived, with attempts=%d and retries=%d", record.Attempts, c.Retries)
	}
	return ""
}

// checkInterruptedAttempts requires that a fault loses only the persistent commands that were in flight: for each
// permit of a device, the one that holds it and one whose outcome is being stored.
func checkInterruptedAttempts(x *index, report reportFunc) {
	lostCommands := map[string][]string{} // by device
	faultCount := len(slices.DeleteFunc(slices.Clone(x.Faults), func(fault Fault) bool { return fault.IsFlood }))
	for _, c := range x.traces {
		record := c.findFinalRead()
		if !c.Persistent || len(c.receipts) > 0 || record.Code != "unavailable" {
			continue
		}
		lostCommands[c.Device] = append(lostCommands[c.Device], c.Name)
		if lost := lostCommands[c.Device]; len(lost) == 2*x.DeviceLimits[c.Device]*faultCount+1 {
			report(fmt.Sprintf("%d faults lost %d commands to %s", faultCount, len(lost), c.Device), lost...)
		}
	}
}

// checkOutcomeStability requires that a stored call's success or cancellation is never replaced by another outcome.
func checkOutcomeStability(x *index, report reportFunc) {
	for _, c := range x.traces {
		if !c.Persistent && !c.Keyed {
			continue
		}
		for _, earlier := range c.requests {
			later, found := findFirst(c.requests, func(later Request) bool {
				return later.Start > earlier.End && x.contradictsOutcome(c, earlier, later)
			})
			if found {
				report(fmt.Sprintf("%s was %s at %s and %s at %s", c.Name,
					earlier.outcome(), formatTime(earlier.End), later.outcome(), formatTime(later.Start)), c.Name)
				break
			}
		}
	}
}

func (x *index) contradictsOutcome(c *trace, earlier, later Request) bool {
	switch {
	case later.outcome() == "" || later.TransactionID != earlier.TransactionID:
		return false
	case earlier.outcome() == "cancelled":
		return c.Persistent && later.outcome() != "cancelled"
	case earlier.outcome() != "succeeded":
		return false
	case later.outcome() == "succeeded":
		return earlier.Reply != "" && later.Reply != "" && earlier.Reply != later.Reply
	case c.Persistent:
		return true
	}
	// A keyed call's outcome is given to its caller even if PostgreSQL is down, and may be read before it is stored.
	return !x.Clustered && earlier.Kind == Call && !x.mayHaveLostResult(c, earlier, later)
}

// storeGrace is how long after its timeout a keyed call waits for its result to be stored.
const storeGrace = 250 * time.Millisecond

// mayHaveLostResult reports whether earlier was answered over storeGrace after the call's timeout, and the gateway was
// restarted before later.
func (x *index) mayHaveLostResult(c *trace, earlier, later Request) bool {
	isOverdue := slices.ContainsFunc(c.calls, func(call Request) bool {
		mayBeSameCall := call.TransactionID == earlier.TransactionID || !call.hasResponse()
		return mayBeSameCall && earlier.End-call.Start > c.Timeout+storeGrace
	})
	return isOverdue && slices.ContainsFunc(x.Faults, func(fault Fault) bool {
		return fault.ResetsPermits && fault.overlaps(earlier.End, later.Start)
	})
}

// outcome is the state of the command according to the response, or "" if the response has no state.
func (r Request) outcome() string {
	switch {
	case r.State != "" || r.Kind != Call:
		return r.State
	case r.isSuccess():
		return "succeeded"
	case r.Replayed:
		return "failed"
	}
	return ""
}

// checkRecoveryTimes requires that service resumes within maxRecoveryTime after each fault.
func checkRecoveryTimes(x *index, report reportFunc) {
	for _, fault := range x.Faults {
		if elapsed := fault.UnavailableAt - fault.End; elapsed > maxRecoveryTime {
			report(fmt.Sprintf("a probe got 503 %v after %q ended at %s", elapsed, fault.Name, formatTime(fault.End)))
		}
	}
}
