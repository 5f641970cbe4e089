package checker

import (
	"fmt"
	"slices"
	"time"
)

// maxTransitTime is the assumed bound on a command's time between nodes or inside an external broker, while no
// process is paused. Only the rules about withdrawn commands depend on it.
const maxTransitTime = 2 * time.Second

// Violation is one broken guarantee.
type Violation struct {
	Rule        string
	Description string
	Commands    []string // whose events are the evidence
}

type reportFunc func(description string, commands ...string)

var rules = []struct {
	name  string
	check func(*index, reportFunc)
}{
	{"right reply", checkReplies},
	{"right device", checkRecipients},
	{"at most once", checkReceiptCounts},
	{"one record", checkTransactionIDs},
	{"progress", checkProgress},
	{"cancellation", checkCancellations},
	{"notBefore", checkNotBefore},
	{"replacement", checkReplacements},
	{"device deletion", checkDeletions},
	{"not_sent", checkNotSent},
	{"acknowledged", checkAcknowledgements},
	{"durability", checkFinalRecords},
	{"interrupted attempts", checkInterruptedAttempts},
	{"stable outcome", checkOutcomeStability},
	{"event log", checkEventCoverage},
	{"event ids", checkEventIDs},
	{"handlers", checkInvocations},
	{"job results", checkJobResults},
	{"job retries", checkJobRetries},
	{"stopped jobs", checkJobStops},
	{"job pacing", checkJobPacing},
	{"recovery", checkRecoveryTimes},
	{"limits", checkLimits},
	{"maxFailures", checkMaxFailures},
	{"waitForDevice", checkWaitForDevice},
	{"order", checkOrder},
	{"scope", checkScopes},
	{"revocation", checkRevocations},
	{"disabled device", checkDisabledDevices},
	{"enrollment", checkEnrollments},
	{"deadline", checkDeadlines},
	{"isolation", checkIsolation},
	{"memory", checkMemory},
}

// Check returns the violations in history, grouped by rule.
func Check(history *History) []Violation {
	var violations []Violation
	x := newIndex(history)
	for _, rule := range rules {
		rule.check(x, func(description string, commands ...string) {
			violations = append(violations, Violation{rule.name, description, commands})
		})
	}
	return violations
}

// A trace is a command with all its events.
type trace struct {
	Command
	requests []Request
	calls    []Request // the requests of kind Call
	receipts []Receipt
	messages []Message
}

// An index is a History with its events grouped by command.
type index struct {
	*History
	traces          []*trace
	tracesByName    map[string]*trace
	messagesByReply map[string]Message
}

func newIndex(history *History) *index {
	x := &index{History: history, tracesByName: map[string]*trace{}, messagesByReply: map[string]Message{}}
	for _, command := range history.Commands {
		c := &trace{Command: command}
		x.traces = append(x.traces, c)
		x.tracesByName[c.Name] = c
	}
	for _, request := range history.Requests {
		c := x.tracesByName[request.Command]
		c.requests = append(c.requests, request)
		if request.Kind == Call {
			c.calls = append(c.calls, request)
		}
	}
	for _, receipt := range history.Receipts {
		if c := x.tracesByName[receipt.Command]; c != nil {
			c.receipts = append(c.receipts, receipt)
		}
	}
	for _, message := range history.Messages {
		x.messagesByReply[message.Reply] = message
		if c := x.tracesByName[message.Command]; c != nil {
			c.messages = append(c.messages, message)
		}
	}
	return x
}

// isDirect reports whether the process that admits a command also writes it to the device's connection.
func (x *index) isDirect() bool { return !x.Clustered && !x.ExternalBroker }

// addUnpausedTime returns the time by which every process has run for duration since start.
func (x *index) addUnpausedTime(start Time, duration time.Duration) Time {
	end := start + duration
	for _, fault := range x.Faults {
		if fault.PausesProcess && fault.overlaps(start, end) {
			end = fault.End + duration
		}
	}
	return end
}

// findReceiptSentAfter returns a receipt of c that provably left the gateway after cutoff.
func (x *index) findReceiptSentAfter(c *trace, cutoff Time) (Receipt, bool) {
	if !x.isDirect() {
		cutoff = x.addUnpausedTime(cutoff, maxTransitTime)
	}
	return findFirst(c.receipts, func(receipt Receipt) bool { return receipt.WrittenAfter > cutoff })
}

// findChanges returns the changes to c's key and c's device.
func (x *index) findChanges(c *trace) []Change {
	return slices.DeleteFunc(slices.Clone(x.Changes), func(change Change) bool {
		switch change.Kind {
		case RevokeKey, Relabel:
			return change.Target != c.Key
		case RotateKey, DisableDevice:
			return true // it withdraws nothing
		}
		return change.Target != c.Device
	})
}

// findFinalRead returns the zero Request if c has none.
func (c *trace) findFinalRead() Request {
	record, _ := findFirst(c.requests, func(r Request) bool { return r.Kind == FinalRead })
	return record
}

// earliestStart is a lower bound of the time at which the gateway admitted c.
func (c *trace) earliestStart() Time {
	start := never
	for _, call := range c.calls {
		start = min(start, call.Start)
	}
	return start
}

// latestAdmission is an upper bound of the time at which the gateway admitted c, or never if none is known.
func (c *trace) latestAdmission() Time {
	admission := never
	if !c.Persistent && len(c.calls) > 1 {
		return admission // each repeat of an unsent call is a new admission
	}
	for _, request := range c.requests {
		if request.isSuccess() || request.Delivery == "acknowledged" {
			admission = min(admission, request.End)
		}
	}
	return admission
}

func findFirst[T any](values []T, matches func(T) bool) (value T, found bool) {
	if i := slices.IndexFunc(values, matches); i >= 0 {
		return values[i], true
	}
	return value, false
}

func formatTime(t Time) string { return fmt.Sprintf("%.4fs", t.Seconds()) }
