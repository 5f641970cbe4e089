package checker

import "net/http"

// UserKeyName is the API key that only tokens of the identity provider act with.
const UserKeyName = "users"

// CountOutcomes returns how often each kind of outcome occurs in history, so that a vacuous run can be rejected.
func CountOutcomes(history *History) map[string]int {
	x := newIndex(history)
	counts := map[string]int{}
	count := func(outcome string, occurred bool) {
		if occurred {
			counts[outcome]++
		}
	}
	commandsByID := map[[2]string]string{} // by device and correlation id
	for _, receipt := range x.Receipts {
		id := [2]string{receipt.Device, receipt.CorrelationID}
		earlier := commandsByID[id]
		count("correlation id reused", receipt.CorrelationID != "" && earlier != "" && earlier != receipt.Command)
		commandsByID[id] = receipt.Command
	}
	for _, c := range x.traces {
		_, succeeded := findFirst(c.requests, func(r Request) bool { return r.outcome() == "succeeded" })
		succeeded = succeeded && len(c.receipts) > 0
		count("two-way succeeded", succeeded && !c.OneWay && !c.Persistent)
		count("one-way succeeded", succeeded && c.OneWay)
		count("keyed succeeded", succeeded && c.Keyed)
		count("persistent succeeded", succeeded && c.Persistent)
		count("batched succeeded", succeeded && c.Batch != "")
		count("best-effort succeeded", succeeded && c.BestEffort)
		count("waitForDevice succeeded", succeeded && c.WaitForDevice)
		count("control call succeeded", succeeded && c.Control)
		count("deferred succeeded", succeeded && c.NotBefore != 0)
		count("user's call succeeded", succeeded && c.Key == UserKeyName)
		count("binary succeeded", succeeded && c.Binary)
		count("replaced", c.findFinalRead().ReplacedBy != "")
		count("resent", len(c.receipts) > 1)
		count("published by an application", c.Published)
	}
	for _, request := range x.Requests {
		count("replayed", request.Replayed)
		count("progress", request.Progress != "")
		count("skipped", request.Skipped)
		count("not_sent", request.reportsNotSent())
		count("timed out", request.Status == http.StatusGatewayTimeout)
		count("unauthorized", request.Status == http.StatusUnauthorized)
		count("forbidden", request.Status == http.StatusForbidden)
		count("no response", !request.hasResponse())
		count("cancelled", request.Kind == Cancel && request.isSuccess())
	}
	for _, job := range x.Jobs {
		counts["job target succeeded"] += job.Counts["succeeded"]
		counts["job target skipped"] += job.Counts["skipped"]
		for _, result := range job.RetryResults {
			counts["job target retried"]++
			count("job target succeeded", result.State == "succeeded")
		}
	}
	for _, enrollment := range x.Enrollments {
		counts["enrolled"] += len(enrollment.AcceptedClaims)
	}
	counts["job stopped"] = len(x.JobStops)
	for _, step := range x.Invocations {
		count("handler result", step.IsResult)
	}
	for _, change := range x.Changes {
		counts[string(change.Kind)]++
	}
	for device, limit := range x.DeviceLimits {
		count("device limit reached", len(x.findPeak(device)) >= limit)
	}
	count("global limit reached", len(x.findPeak("")) >= x.GlobalLimit)
	return counts
}
