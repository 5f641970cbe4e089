package checker

import (
	"fmt"
	"net/http"
	"slices"
)

// checkReceiptCounts requires that a command arrives at most once, plus its retries.
func checkReceiptCounts(x *index, report reportFunc) {
	for _, c := range x.traces {
		if len(c.receipts) > 1+c.Retries {
			report(fmt.Sprintf("%s arrived %d times with retries=%d", c.Name, len(c.receipts), c.Retries), c.Name)
		}
	}
}

// checkTransactionIDs requires that every repeat of a keyed persistent command returns the same record.
func checkTransactionIDs(x *index, report reportFunc) {
	for _, c := range x.traces {
		var ids []string
		for _, call := range c.calls {
			if c.Persistent && call.isSuccess() && !slices.Contains(ids, call.TransactionID) {
				ids = append(ids, call.TransactionID)
			}
		}
		if len(ids) > 1 {
			report(fmt.Sprintf("%s was accepted as %d commands: %v", c.Name, len(ids), ids), c.Name)
		}
	}
}

// checkCancellations requires that no attempt of a persistent command follows the response to its cancellation.
func checkCancellations(x *index, report reportFunc) {
	for _, c := range x.traces {
		for _, request := range c.requests {
			if !c.Persistent || request.Kind != Cancel || (!request.isSuccess() && request.Code != "not_cancellable") {
				continue
			}
			if receipt, found := x.findReceiptSentAfter(c, request.End); found {
				report(fmt.Sprintf("%s was cancelled by %s and written after %s",
					c.Name, formatTime(request.End), formatTime(receipt.WrittenAfter)), c.Name)
				break
			}
		}
	}
}

// checkDeletions requires that a command admitted before its device's deletion is not sent after the deletion. The same
// holds for a persistent command and a cancellation by device.
func checkDeletions(x *index, report reportFunc) {
	for _, c := range x.traces {
		for _, change := range x.findChanges(c) {
			isWithdrawn := change.Kind == DeleteDevice || (change.Kind == CancelDevice && c.Persistent)
			if !isWithdrawn || c.latestAdmission() >= change.Start {
				continue
			}
			if receipt, found := x.findReceiptSentAfter(c, change.End); found {
				report(fmt.Sprintf("%s outlived %q of %s by %s and was written after %s",
					c.Name, change.Kind, c.Device, formatTime(change.End), formatTime(receipt.WrittenAfter)), c.Name)
				break
			}
		}
	}
}

// checkNotSent requires that a command does not arrive, earlier or later, if a response says not_sent.
func checkNotSent(x *index, report reportFunc) {
	for _, c := range x.traces {
		for _, request := range c.requests {
			if len(c.receipts) > 0 && request.reportsNotSent() && !c.isSentByOtherRequest(request) {
				report(fmt.Sprintf("%s arrived at %s, but the %s at %s says not_sent",
					c.Name, formatTime(c.receipts[0].At), request.Kind, formatTime(request.Start)), c.Name)
				break
			}
		}
	}
}

// isSentByOtherRequest reports whether notSent can be true although c has arrived, since c was repeated.
func (c *trace) isSentByOtherRequest(notSent Request) bool {
	if len(c.calls) < 2 || (c.Persistent && notSent.hasFinalState()) {
		return false
	}
	if notSent.Kind != Call || notSent.Status == http.StatusUnauthorized {
		return true // a record describes one request, and without a valid API key no earlier request can be looked up
	}
	if c.receipts[0].At < notSent.Start {
		return false
	}
	return slices.ContainsFunc(c.calls, func(other Request) bool {
		// A request without a response may be processed at any later time.
		return !other.reportsNotSent() && (!other.hasResponse() || other.End >= notSent.Start)
	})
}

// checkAcknowledgements requires that a command has arrived if a response says acknowledged.
func checkAcknowledgements(x *index, report reportFunc) {
	for _, c := range x.traces {
		acknowledged := slices.ContainsFunc(c.requests, func(r Request) bool { return r.Delivery == "acknowledged" })
		// Without correlation ids, an unrelated message counts as the acknowledgement.
		if acknowledged && len(c.receipts) == 0 && !c.BestEffort {
			report(c.Name+" is acknowledged but never arrived", c.Name)
		}
	}
}
