package checker

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Job is a job that was accepted, with its state after the traffic has stopped.
type Job struct {
	Name        string // unique; the device reads it from the payload
	Start       Time   // before the first request to create it
	Timeout     time.Duration
	Concurrency int

	HasEnded bool
	State    string
	Counts   map[string]int // by the state of a target, without zeros
	Results  []JobResult

	RetriedAt    Time        // before the first request for a retry; 0 if there was none
	RetryResults []JobResult // of all its retries, whose commands have the same Name
}

// JobResult is the final state of one target.
type JobResult struct {
	Device   string
	State    string
	Delivery string
	Stage    int
	Code     string
}

func (r JobResult) isUnsent() bool { return r.State == "skipped" || r.Delivery == "not_sent" }

// isRetryable reports whether a retry without includeInDoubt may take the target.
func (r JobResult) isRetryable() bool {
	return r.isUnsent() || r.Code == "device_error" || r.Code == "bad_reply"
}

// JobStop is a period that starts after the response to a pause or cancellation, and ends before any resumption.
type JobStop struct {
	Job   string
	Start Time
	End   Time // 0 if the job was not resumed
}

// JobReceipt is the arrival of a job's command. Receipt.Command is the job's name.
type JobReceipt struct {
	Receipt
	RepliedAt Time // before the reply was written
}

func (x *index) listJobReceipts(name string) []JobReceipt {
	return slices.DeleteFunc(slices.Clone(x.JobReceipts), func(r JobReceipt) bool { return r.Command != name })
}

// listReceiptsBeforeRetry returns the receipts that cannot belong to a retry of the job with this name.
func (x *index) listReceiptsBeforeRetry(name string) []JobReceipt {
	job, _ := findFirst(x.Jobs, func(job Job) bool { return job.Name == name })
	isAfterRetry := func(r JobReceipt) bool { return job.RetriedAt != 0 && r.At >= job.RetriedAt }
	return slices.DeleteFunc(x.listJobReceipts(name), isAfterRetry)
}

// listAttempts returns result, and then the results of the job's retries for the same device.
func (job Job) listAttempts(result JobResult) []JobResult {
	attempts := append([]JobResult{result}, job.RetryResults...)
	return slices.DeleteFunc(attempts, func(other JobResult) bool { return other.Device != result.Device })
}

// isReceiptCountPossible reports whether attempts can have made a device receive its command receiptCount times.
func isReceiptCountPossible(attempts []JobResult, receiptCount int) bool {
	succeededCount, sentCount := 0, 0
	for _, attempt := range attempts {
		if attempt.State == "succeeded" {
			succeededCount++
		}
		if !attempt.isUnsent() {
			sentCount++
		}
	}
	return succeededCount <= receiptCount && receiptCount <= sentCount
}

// checkJobResults requires that a job ends, that neither it nor a retry sends a device its command twice, and that its
// results and counts agree with what the devices saw.
func checkJobResults(x *index, report reportFunc) {
	for _, job := range x.Jobs {
		receiptCounts := map[string]int{}
		for _, receipt := range x.listJobReceipts(job.Name) {
			receiptCounts[receipt.Device]++
		}
		counts := map[string]int{}
		for _, result := range job.Results {
			counts[result.State]++
			receiptCount := receiptCounts[result.Device]
			delete(receiptCounts, result.Device)
			if attempts := job.listAttempts(result); !isReceiptCountPossible(attempts, receiptCount) {
				report(fmt.Sprintf("%s has the results %+v, but arrived %d times", job.Name, attempts, receiptCount))
			}
		}
		switch {
		case !job.HasEnded:
			report(fmt.Sprintf("%s has not ended, and is %s with %v", job.Name, job.State, job.Counts))
		case len(receiptCounts) > 0:
			report(fmt.Sprintf("%s has no results for %v", job.Name, receiptCounts))
		case !maps.Equal(counts, job.Counts), (job.State == "succeeded") != (counts["succeeded"] == len(job.Results)):
			report(fmt.Sprintf("%s is %s with the counts %v and the results %v", job.Name, job.State, job.Counts, counts))
		}
	}
}

// checkJobRetries requires that a device is passed to at most one retry, and only if its command has not run, or has
// failed with a reply.
func checkJobRetries(x *index, report reportFunc) {
	for _, job := range x.Jobs {
		for _, result := range job.Results {
			attempts := job.listAttempts(result)
			if len(attempts) > 2 || (len(attempts) == 2 && !result.isRetryable()) {
				report(fmt.Sprintf("%s and its retries have the results %+v", job.Name, attempts))
			}
		}
	}
}

// checkJobStops requires that a paused or cancelled job sends nothing.
func checkJobStops(x *index, report reportFunc) {
	for _, stop := range x.JobStops {
		for _, receipt := range x.listReceiptsBeforeRetry(stop.Job) {
			_, isLate := x.findReceiptSentAfter(&trace{receipts: []Receipt{receipt.Receipt}}, stop.Start)
			if isLate && (stop.End == 0 || receipt.At < stop.End) {
				report(fmt.Sprintf("%s was stopped by %s, and written to %s after %s",
					stop.Job, formatTime(stop.Start), receipt.Device, formatTime(receipt.WrittenAfter)))
			}
		}
	}
}

// checkJobPacing requires that a job keeps to its concurrency, and starts a stage only after the previous one.
func checkJobPacing(x *index, report reportFunc) {
	for _, job := range x.Jobs {
		stages := map[string]int{} // by device
		for _, result := range job.Results {
			stages[result.Device] = result.Stage
		}
		receipts := x.listReceiptsBeforeRetry(job.Name)
		for _, receipt := range receipts {
			var open []string
			for _, other := range receipts {
				if x.findEarliestJobRelease(job, other) <= receipt.At {
					continue
				}
				if stages[other.Device] < stages[receipt.Device] {
					report(fmt.Sprintf("%s reached %s before %s of an earlier stage had replied",
						job.Name, receipt.Device, other.Device))
				}
				if other.At <= receipt.At {
					open = append(open, other.Device)
				}
			}
			if len(open) > job.Concurrency {
				report(fmt.Sprintf("%s was open on %v with concurrency=%d", job.Name, open, job.Concurrency))
			}
		}
	}
}

// findEarliestJobRelease returns a lower bound of the time at which the command of receipt may have ended.
func (x *index) findEarliestJobRelease(job Job, receipt JobReceipt) Time {
	return x.findEarliestRelease(&trace{
		Device: receipt.Device, Timeout: job.Timeout,
		calls: []Request{{Start: job.Start}}, messages: []Message{{At: receipt.RepliedAt}},
	})
}
