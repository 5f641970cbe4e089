package checker

import (
	"fmt"
	"slices"
	"time"
)

// maxClockDrift is the difference allowed between the history's monotonic clock and the wall clock of notBefore.
const maxClockDrift = 20 * time.Millisecond

// checkNotBefore requires that no deferred command arrives early.
func checkNotBefore(x *index, report reportFunc) {
	for _, c := range x.traces {
		if len(c.receipts) > 0 && c.receipts[0].At < c.NotBefore-maxClockDrift {
			report(fmt.Sprintf("%s arrived at %s with notBefore=%s",
				c.Name, formatTime(c.receipts[0].At), formatTime(c.NotBefore)), c.Name)
		}
	}
}

// checkReplacements requires that a replaced command never arrives, that only a command with the same replaceKey
// replaces another, and that no command is sent once its successor has been accepted.
func checkReplacements(x *index, report reportFunc) {
	for _, c := range x.traces {
		isReplaced := slices.ContainsFunc(c.requests, func(r Request) bool { return r.ReplacedBy != "" })
		if isReplaced && (len(c.receipts) > 0 || !x.mayBeReplaced(c)) {
			report(fmt.Sprintf("%s has replacedBy, with replaceKey=%q and %d receipts",
				c.Name, c.ReplaceKey, len(c.receipts)), c.Name)
		}
		for _, other := range x.listSameReplaceKey(c) {
			if c.latestAdmission() >= other.earliestStart() || other.latestAdmission() == never {
				continue
			}
			if receipt, found := x.findReceiptSentAfter(c, other.latestAdmission()); found {
				report(fmt.Sprintf("%s was written after %s, although %s had been accepted",
					c.Name, formatTime(receipt.WrittenAfter), other.Name), c.Name, other.Name)
				break
			}
		}
	}
}

// listSameReplaceKey returns the other commands with the device, API key and replaceKey of c.
func (x *index) listSameReplaceKey(c *trace) (others []*trace) {
	if c.ReplaceKey == "" {
		return nil
	}
	for _, other := range x.traces {
		if other != c && other.ReplaceKey == c.ReplaceKey && other.Device == c.Device && other.Key == c.Key {
			others = append(others, other)
		}
	}
	return others
}

// mayBeReplaced reports whether another command with the same replaceKey may have been accepted after c.
func (x *index) mayBeReplaced(c *trace) bool {
	return slices.ContainsFunc(x.listSameReplaceKey(c), func(other *trace) bool {
		return other.latestAdmission() >= c.earliestStart()
	})
}
