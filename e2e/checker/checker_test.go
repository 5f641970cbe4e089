package checker

import (
	"slices"
	"strings"
	"testing"
	"time"
)

const second = time.Second

// newValidHistory returns an ordinary call "a", a keyed call "k" with a repeat, and a keyed persistent command "p",
// which all succeed in turn. Command i starts at 10*(i+1) seconds, and has request i, receipt i and message i.
func newValidHistory() *History {
	h := &History{
		GlobalLimit: 5, DeviceLimits: map[string]int{"door": 1}, AttemptTimeout: 30 * second,
		Keys: map[string]Key{"app": {Name: "app", Role: "caller"}, "admin": {Name: "admin", Role: "admin"}},
	}
	for i, name := range []string{"a", "k", "p"} {
		start := Time(i+1) * 10 * second
		h.Commands = append(h.Commands, Command{
			Name: name, Device: "door", Method: "set", Key: "app", Timeout: time.Minute,
			Keyed: i > 0, Persistent: i > 1,
		})
		h.Requests = append(h.Requests, Request{
			Kind: Call, Command: name, Key: "app", Start: start, End: start + 3*second,
			Status: 200, TransactionID: name, Reply: "reply-" + name,
		})
		h.Receipts = append(h.Receipts, Receipt{Command: name, Device: "door", WrittenAfter: start, At: start + second})
		h.Messages = append(h.Messages, Message{
			Command: name, Device: "door", Method: "set", Reply: "reply-" + name, At: start + 2*second,
		})
	}
	h.Requests[2] = newCall("p", 30*second, 202, "not_sent")
	h.Requests[2].State = "queued"
	repeat := newCall("k", 25*second, 200, "")
	repeat.Reply = "reply-k"
	repeat.Replayed = true
	h.Requests = append(h.Requests, repeat, newFinalRead("k"), newFinalRead("p"))
	h.Events = slices.Concat(newEvents("k", "succeeded"), newEvents("p", "succeeded"))
	return h
}

// loseKeyedResult kills the gateway after it has responded to "k", whose record then says that it has failed.
func loseKeyedResult(h *History) {
	h.Faults = []Fault{{Start: 24 * second, End: 25 * second, ResetsPermits: true}}
	h.Requests[finalReadOfK].State = "failed"
	h.Requests[finalReadOfK].Reply = ""
	h.Requests = slices.DeleteFunc(h.Requests, func(r Request) bool { return r.Replayed })
	h.Events = slices.Concat(newEvents("k", "failed"), newEvents("p", "succeeded"))
}

// addJob adds a job "j" that reaches "door" at 71 s and "pump" at 73 s, each of which replies a second later.
func addJob(h *History) *Job {
	job := Job{
		Name: "j", Start: 70 * second, Timeout: time.Minute, Concurrency: 1,
		HasEnded: true, State: "succeeded", Counts: map[string]int{"succeeded": 2},
	}
	for i, device := range []string{"door", "pump"} {
		at := Time(71+2*i) * second
		job.Results = append(job.Results, JobResult{device, "succeeded", "acknowledged", 1, ""})
		receipt := Receipt{Command: "j", Device: device, WrittenAfter: at - second/10, At: at}
		h.JobReceipts = append(h.JobReceipts, JobReceipt{receipt, at + second})
	}
	h.Jobs = []Job{job}
	return &h.Jobs[0]
}

// addRetriedJob is addJob, but the command to "pump" fails with code, and succeeds in a retry at 80 s.
func addRetriedJob(h *History, code string) *Job {
	job := addJob(h)
	job.RetriedAt = 79 * second
	job.RetryResults = []JobResult{job.Results[1]}
	job.Results[1].State = "failed"
	job.Results[1].Code = code
	job.State = "cancelled"
	job.Counts = map[string]int{"succeeded": 1, "failed": 1}
	receipt := Receipt{Command: "j", Device: "pump", WrittenAfter: 79 * second, At: 80 * second}
	h.JobReceipts = append(h.JobReceipts, JobReceipt{receipt, 81 * second})
	h.JobStops = []JobStop{{Job: "j", Start: 75 * second}}
	return job
}

func newEvents(command, state string) []Event {
	id := command + "-" + state
	return []Event{
		{Sink: Webhook, ID: id, TransactionID: command, State: state},
		{Sink: Stream, ID: id, TransactionID: command, State: state},
	}
}

// addSuccessor accepts a command "q" at 40 s, which has the replaceKey of "p".
func addSuccessor(h *History) {
	h.Commands[2].ReplaceKey = "target"
	successor := h.Commands[2]
	successor.Name = "q"
	h.Commands = append(h.Commands, successor)
	accepted := newCall("q", 40*second, 202, "not_sent")
	accepted.State = "queued"
	record := newFinalRead("q")
	record.State = "running"
	record.Delivery = "sent"
	record.Reply = ""
	h.Requests = append(h.Requests, accepted, record)
}

// The indexes of the last three requests of newValidHistory.
const repeatOfK, finalReadOfK, finalReadOfP = 3, 4, 5

func newCall(command string, start Time, status int, delivery string) Request {
	return Request{
		Kind: Call, Command: command, Key: "app", Start: start, End: start + second/10,
		Status: status, Delivery: delivery, TransactionID: command,
	}
}

func newFinalRead(command string) Request {
	return Request{
		Kind: FinalRead, Command: command, Key: "admin", Start: 60 * second, End: 61 * second, Status: 200,
		TransactionID: command, State: "succeeded", Delivery: "acknowledged", Reply: "reply-" + command, Attempts: 1,
	}
}

func setUndelivered(h *History, state, delivery string) {
	h.Receipts = h.Receipts[:2]
	h.Messages = h.Messages[:2]
	h.Requests[finalReadOfP].State = state
	h.Requests[finalReadOfP].Delivery = delivery
	h.Requests[finalReadOfP].Reply = ""
	h.Events = slices.Concat(newEvents("k", "succeeded"), newEvents("p", state))
}

// delayPersistentCommand makes "p" wait in its queue until 50 s.
func delayPersistentCommand(h *History) {
	h.Receipts[2].WrittenAfter = 50 * second
	h.Receipts[2].At = 51 * second
	h.Messages[2].At = 52 * second
}

// delayFirstReply leaves "a" in flight until after "k" has arrived.
func delayFirstReply(h *History) {
	h.Messages[0].At = 22 * second
	h.Requests[0].End = 23 * second
}

func completeWithBootReport(h *History, subscribedAt Time) {
	h.Commands[0].BestEffort = true
	h.Receipts[0].SubscribedAt = subscribedAt
	h.Messages = append(h.Messages, Message{Device: "door", Method: "set", Reply: "boot", At: 11 * second})
	h.Requests[0].Reply = "boot"
}

func addCancellation(h *History) {
	h.Requests = append(h.Requests, Request{
		Kind: Cancel, Command: "p", Key: "app", Start: 48 * second, End: 49 * second,
		Status: 409, Code: "not_cancellable",
	})
}

func addRevocation(h *History, end Time) {
	h.Changes = append(h.Changes, Change{Kind: RevokeKey, Target: "app", Start: end - second, End: end})
}

// exceedTimeout makes "a" end 2.5 s after its timeout, on the node "n1".
func exceedTimeout(h *History) {
	h.Commands[0].Timeout = second / 2
	h.Requests[0].Node = "n1"
}

// rejectDuringFlood rejects "a" with code while a flood lasts.
func rejectDuringFlood(h *History, code string) {
	h.Faults = []Fault{{Start: 9 * second, End: 15 * second, IsFlood: true}}
	h.Requests[0] = newCall("a", 10*second, 429, "not_sent")
	h.Requests[0].Code = code
	h.Receipts = h.Receipts[1:]
}

// returnWaitingCall makes a closing connection return the call "a", which waits for its device.
func returnWaitingCall(h *History) {
	h.Commands[0].WaitForDevice = true
	h.Requests[0] = newCall("a", 10*second, 409, "not_sent")
	h.Requests[0].Code = "device_offline"
	h.Requests[0].Detail = "the device disconnected before the command could be relayed"
	h.Receipts = h.Receipts[1:]
}

var checkCases = []struct {
	name         string
	expectedRule string // empty if the history is valid
	modify       func(*History)
}{
	{"unmodified", "", func(*History) {}},

	{"another command's reply", "right reply", func(h *History) { h.Requests[0].Reply = "reply-k" }},
	{"a reply that no device published", "right reply", func(h *History) { h.Requests[0].Reply = "other" }},
	{"a 200 without a reply", "right reply", func(h *History) { h.Requests[0].Reply = "" }},
	{"one message completes two best-effort calls", "right reply", func(h *History) {
		h.Commands[0].BestEffort = true
		h.Requests[0].Reply = "reply-k"
	}},
	{"a boot report completes a call sent at once", "right reply", func(h *History) {
		completeWithBootReport(h, 11*second-time.Millisecond)
	}},
	{"a delayed boot report completes a call", "", func(h *History) { completeWithBootReport(h, 5*second) }},
	{"a report with other members completes a call", "right reply", func(h *History) {
		completeWithBootReport(h, 5*second)
		h.Commands[0].Method = "get"
	}},
	{"its own progress", "", func(h *History) { h.Requests[0].Progress = `"a/door/1"` }},
	{"another command's progress", "progress", func(h *History) { h.Requests[0].Progress = `"k/door/1"` }},
	{"a deferred command that arrives when due", "", func(h *History) { h.Commands[2].NotBefore = 31 * second }},
	{"a deferred command that arrives early", "notBefore", func(h *History) { h.Commands[2].NotBefore = 32 * second }},
	{"a replaced command", "", func(h *History) {
		addSuccessor(h)
		setUndelivered(h, "cancelled", "not_sent")
		h.Requests[finalReadOfP].ReplacedBy = "q"
	}},
	{"a replaced command that arrives", "replacement", func(h *History) {
		addSuccessor(h)
		h.Requests[finalReadOfP].ReplacedBy = "q"
	}},
	{"a command that is sent after its successor's acceptance", "replacement", func(h *History) {
		addSuccessor(h)
		delayPersistentCommand(h)
	}},
	{"a command that is sent after a cancellation by device", "device deletion", func(h *History) {
		delayPersistentCommand(h)
		h.Changes = []Change{{Kind: CancelDevice, Target: "door", Start: 40 * second, End: 41 * second}}
	}},
	{"a command that is sent to a disabled device", "disabled device", func(h *History) {
		h.Changes = []Change{{Kind: DisableDevice, Target: "door", End: 19 * second, RevertedAt: 22 * second}}
	}},
	{"a command that is sent once its device is enabled again", "", func(h *History) {
		h.Changes = []Change{{Kind: DisableDevice, Target: "door", End: 19 * second, RevertedAt: 21 * second}}
	}},
	{"an end that the stream lacks", "event log", func(h *History) { h.Events = h.Events[:3] }},
	{"a webhook gets another state", "event log", func(h *History) { h.Events[2].State = "failed" }},
	{"a webhook gets an event twice", "", func(h *History) { h.Events = append(h.Events, h.Events[0]) }},
	{"a stream gets an event twice", "event ids", func(h *History) { h.Events = append(h.Events, h.Events[1]) }},
	{"two events with one webhook-id", "event ids", func(h *History) { h.Events[2].ID = h.Events[0].ID }},
	{"a handler gets a call twice", "handlers", func(h *History) {
		h.Invocations = slices.Repeat([]Invocation{{Name: "i", Device: "door", Observed: "door"}}, 2)
	}},
	{"a handler gets another device's id", "handlers", func(h *History) {
		h.Invocations = []Invocation{{Name: "i", Device: "door", Observed: "pump"}}
	}},
	{"a device gets another call's result", "handlers", func(h *History) {
		h.Invocations = []Invocation{{Name: "i", Device: "door", IsResult: true, Observed: "j"}}
	}},
	{"a job", "", func(h *History) { addJob(h) }},
	{"a job's command arrives twice", "job results", func(h *History) {
		addJob(h).Concurrency = 2
		h.JobReceipts = append(h.JobReceipts, h.JobReceipts[0])
	}},
	{"a job succeeds on a device that saw nothing", "job results", func(h *History) {
		addJob(h)
		h.JobReceipts = h.JobReceipts[:1]
	}},
	{"a job's counts differ from its results", "job results", func(h *History) { addJob(h).Counts["failed"] = 1 }},
	{"a job never ends", "job results", func(h *History) { addJob(h).HasEnded = false }},
	{"a retry after a device's error", "", func(h *History) { addRetriedJob(h, "device_error") }},
	{"a retry of a command in doubt", "job retries", func(h *History) { addRetriedJob(h, "timeout") }},
	{"two retries of one device", "job retries", func(h *History) {
		job := addRetriedJob(h, "device_error")
		job.RetryResults = append(job.RetryResults, JobResult{Device: "pump", State: "skipped"})
	}},
	{"a retry's command arrives twice", "job results", func(h *History) {
		addRetriedJob(h, "device_error")
		h.JobReceipts = append(h.JobReceipts, h.JobReceipts[2])
	}},
	{"an enrollment", "", func(h *History) { h.Enrollments = []Enrollment{{"lock", []string{"a"}, "a"}} }},
	{"a lost enrollment", "enrollment", func(h *History) { h.Enrollments = []Enrollment{{"lock", []string{"a"}, ""}} }},
	{"two enrollments of one id", "enrollment", func(h *History) {
		h.Enrollments = []Enrollment{{"lock", []string{"a", "b"}, "b"}}
	}},
	{"a paused job sends", "stopped jobs", func(h *History) {
		addJob(h)
		h.JobStops = []JobStop{{Job: "j", Start: 72 * second, End: 74 * second}}
	}},
	{"a resumed job sends", "", func(h *History) {
		addJob(h)
		h.JobStops = []JobStop{{Job: "j", Start: 71 * second, End: 72 * second}}
	}},
	{"a job exceeds its concurrency", "job pacing", func(h *History) {
		addJob(h)
		h.JobReceipts[0].RepliedAt = 74 * second
	}},
	{"a stage starts early", "job pacing", func(h *History) { addJob(h).Results[0].Stage = 2 }},
	{"a call outside a label scope", "scope", func(h *History) {
		h.Keys["app"] = Key{Name: "app", Role: "caller", Labels: map[string]string{"id": "pump"}}
	}},
	{"a call after its device has left the scope", "revocation", func(h *History) {
		h.Changes = []Change{{Kind: Relabel, Target: "app", Start: 20 * second, End: 21 * second}}
	}},
	{"a receipt at another device", "right device", func(h *History) { h.Receipts[0].Device = "pump" }},

	{"a second receipt", "at most once", func(h *History) {
		h.Receipts = append(h.Receipts, Receipt{Command: "p", Device: "door", At: 40 * second})
	}},
	{"a second receipt with retries", "", func(h *History) {
		h.Commands[2].Retries = 1
		h.Receipts = append(h.Receipts, Receipt{Command: "p", Device: "door", At: 40 * second})
	}},
	{"a repeat creates a second record", "one record", func(h *History) {
		h.Requests = append(h.Requests, newCall("p", 40*second, 202, "not_sent"))
		h.Requests[len(h.Requests)-1].TransactionID = "other"
	}},
	{"an attempt after a cancellation", "cancellation", func(h *History) {
		delayPersistentCommand(h)
		addCancellation(h)
	}},
	{"an attempt in transit between nodes during a cancellation", "", func(h *History) {
		delayPersistentCommand(h)
		addCancellation(h)
		h.Clustered = true
	}},
	{"a command outlives its device", "device deletion", func(h *History) {
		delayPersistentCommand(h)
		h.Changes = []Change{{Kind: DeleteDevice, Target: "door", Start: 40 * second, End: 41 * second}}
	}},

	{"a not_sent call arrives", "not_sent", func(h *History) {
		h.Requests[0] = newCall("a", 10*second, 429, "not_sent")
	}},
	{"a repeat of a sent call says not_sent", "not_sent", func(h *History) {
		h.Requests[repeatOfK] = newCall("k", 25*second, 0, "not_sent")
		h.Requests[repeatOfK].Skipped = true
	}},
	{"a repeat sends a not_sent call", "", func(h *History) {
		h.Requests = append(h.Requests, newCall("k", 15*second, 429, "not_sent"))
	}},
	{"an acknowledged command never arrives", "acknowledged", func(h *History) {
		setUndelivered(h, "failed", "acknowledged")
	}},

	{"a keyed call has no record", "durability", func(h *History) {
		h.Requests[finalReadOfK] = Request{Kind: FinalRead, Command: "k", Key: "admin", Status: 404}
	}},
	{"a command stays queued", "durability", func(h *History) { setUndelivered(h, "queued", "not_sent") }},
	{"a command is dropped", "durability", func(h *History) { setUndelivered(h, "failed", "not_sent") }},
	{"a command outlasts its timeout", "durability", func(h *History) {
		setUndelivered(h, "running", "sent")
		h.Commands[2].Timeout = second
	}},
	{"a command's only attempt is lost", "", func(h *History) { setUndelivered(h, "failed", "sent") }},
	{"a lost attempt is not retried", "durability", func(h *History) {
		setUndelivered(h, "failed", "sent")
		h.Commands[2].Retries = 1
	}},
	{"a command is interrupted without a fault", "interrupted attempts", func(h *History) {
		setUndelivered(h, "failed", "sent")
		h.Requests[finalReadOfP].Code = "unavailable"
	}},
	{"a success becomes a failure", "stable outcome", func(h *History) { h.Requests[finalReadOfK].State = "failed" }},
	{"a success in time becomes a failure after a crash", "stable outcome", loseKeyedResult},
	{"a success within the grace period becomes a failure after a crash", "stable outcome", func(h *History) {
		loseKeyedResult(h)
		h.Commands[1].Timeout = 2900 * time.Millisecond
	}},
	{"an overdue success becomes a failure after a crash", "", func(h *History) {
		loseKeyedResult(h)
		h.Commands[1].Timeout = 2500 * time.Millisecond
	}},
	{"a slow recovery", "recovery", func(h *History) { h.Faults = []Fault{{End: second, UnavailableAt: 20 * second}} }},

	{"two commands exceed a device's limit", "limits", delayFirstReply},
	{"two commands exceed the global limit", "limits", func(h *History) {
		delayFirstReply(h)
		h.DeviceLimits["door"] = 2
		h.GlobalLimit = 1
	}},
	{"the global limit has been raised", "", func(h *History) {
		delayFirstReply(h)
		h.DeviceLimits["door"] = 2
		h.GlobalLimit = 1
		h.GlobalLimitRaisedAt = 20 * second
	}},
	{"a timeout releases a permit", "", func(h *History) {
		delayFirstReply(h)
		h.Commands[0].Timeout = 10 * second
		h.Requests[0].End = 22 * second
	}},
	{"a restart releases a permit", "", func(h *History) {
		delayFirstReply(h)
		h.Faults = []Fault{{Start: 15 * second, End: 16 * second, ResetsPermits: true}}
	}},
	{"a persistent batch with maxFailures", "maxFailures", func(h *History) { h.Commands[2].MaxFailures = 1 }},
	{"a batch continues after maxFailures", "maxFailures", func(h *History) {
		for i := range 2 {
			h.Commands[i].MaxFailures = 1
			h.Requests[i] = newCall(h.Commands[i].Name, 10*second, 504, "sent")
		}
	}},
	{"a repeat that sends nothing is no failure of its batch", "", func(h *History) {
		h.Commands[1].MaxFailures = 1
		h.Requests = append(h.Requests, newCall("k", 40*second, 504, "sent"), newCall("k", 40*second, 504, "sent"))
	}},
	{"an unsent call of a batch is no failure", "", func(h *History) {
		h.Commands[0].MaxFailures = 1
		h.Commands[1].MaxFailures = 1
		h.Requests[0] = newCall("a", 10*second, 504, "sent")
		h.Requests = append(h.Requests, newCall("k", 10*second, 504, "not_sent"))
	}},
	{"a waiting call is rejected early", "waitForDevice", func(h *History) {
		h.Commands[0].WaitForDevice = true
		h.Requests[0] = newCall("a", 10*second, 409, "not_sent")
		h.Requests[0].Code = "device_offline"
		h.Receipts = h.Receipts[1:]
	}},
	{"a returned call that nothing has overtaken is not queued again", "waitForDevice", returnWaitingCall},
	{"a returned call cannot follow a later one", "", func(h *History) {
		returnWaitingCall(h)
		later := h.Commands[0]
		later.Name = "later"
		h.Commands = append(h.Commands, later)
		h.Requests = append(h.Requests, newCall("later", 10*second, 504, "sent"))
	}},
	{"a later call overtakes", "order", func(h *History) {
		h.Requests = slices.Delete(h.Requests, repeatOfK, repeatOfK+1)
		h.Receipts[0].At = 22 * second
		h.Receipts = []Receipt{h.Receipts[1], h.Receipts[0], h.Receipts[2]}
	}},
	{"concurrent calls arrive in any order", "", func(h *History) {
		h.Requests[0].End = 23 * second
		h.Receipts[0].At = 22 * second
		h.Receipts = []Receipt{h.Receipts[1], h.Receipts[0], h.Receipts[2]}
	}},

	{"a method outside the scope", "scope", func(h *History) {
		h.Keys["app"] = Key{Role: "caller", Methods: []string{"get*"}}
	}},
	{"a viewer reads a reply", "scope", func(h *History) {
		h.Keys["admin"] = Key{Role: "viewer"}
	}},
	{"an application's publication arrives", "scope", func(h *History) { h.Commands[0].Published = true }},
	{"a revoked key's command is sent", "revocation", func(h *History) {
		delayPersistentCommand(h)
		addRevocation(h, 40*second)
	}},
	{"a revoked key's command is sent within 5 s", "", func(h *History) {
		delayPersistentCommand(h)
		addRevocation(h, 47*second)
	}},
	{"a paused node delays a revocation", "", func(h *History) {
		delayPersistentCommand(h)
		addRevocation(h, 40*second)
		h.Faults = []Fault{{Start: 41 * second, End: 49 * second, PausesProcess: true}}
	}},
	{"a revoked key is accepted", "revocation", func(h *History) { addRevocation(h, 29*second) }},

	{"a call outlasts its timeout", "deadline", exceedTimeout},
	{"a call ends within the allowance", "", func(h *History) { h.Commands[0].Timeout = second }},
	{"a call never gets a response", "deadline", func(h *History) {
		exceedTimeout(h)
		h.Requests[0].Status = 0
	}},
	{"a call's own node is paused", "", func(h *History) {
		exceedTimeout(h)
		h.Delays = []Delay{{Node: "n1", Start: 11 * second, End: 12 * second}}
	}},
	{"another node is paused", "deadline", func(h *History) {
		exceedTimeout(h)
		h.Delays = []Delay{{Node: "n2", Start: 11 * second, End: 12 * second}}
	}},
	{"a pause ends as a call starts", "deadline", func(h *History) {
		exceedTimeout(h)
		h.Delays = []Delay{{Node: "n1", Start: second, End: 10*second + second/10}}
	}},

	{"a flood exhausts a shared limit", "isolation", func(h *History) { rejectDuringFlood(h, "gateway_busy") }},
	{"a shared limit is reached after a flood", "", func(h *History) {
		rejectDuringFlood(h, "gateway_busy")
		h.Faults[0].End = 9 * second
	}},
	{"other traffic fills a device's queue during a flood", "", func(h *History) { rejectDuringFlood(h, "device_busy") }},
	{"a flood makes a node unavailable", "isolation", func(h *History) {
		rejectDuringFlood(h, "unavailable")
		h.Commands[0].Control = true
	}},
	{"a node without CPU time becomes unavailable", "", func(h *History) {
		rejectDuringFlood(h, "unavailable")
		h.Commands[0].Control = true
		h.Delays = []Delay{{Start: 5 * second, End: 8 * second}}
	}},
	{"a control call times out in the database", "", func(h *History) {
		rejectDuringFlood(h, "unavailable")
		h.Commands[0].Control = true
		h.Commands[0].Timeout = second / 10
	}},
	{"a short delay precedes an unavailable node", "isolation", func(h *History) {
		rejectDuringFlood(h, "unavailable")
		h.Commands[0].Control = true
		h.Delays = []Delay{{Start: 7 * second, End: 8 * second}}
	}},
	{"a flood takes twice limits.bytes", "memory", func(h *History) {
		h.BytesLimitMiB = 256
		h.MemoryPeaks = []MemoryPeak{{IdleMiB: 50, PeakMiB: 562}}
	}},
	{"a flood takes less than twice limits.bytes", "", func(h *History) {
		h.BytesLimitMiB = 256
		h.MemoryPeaks = []MemoryPeak{{IdleMiB: 50, PeakMiB: 561}}
	}},
}

func TestCheckReportsOnlyTheViolatedRule(t *testing.T) {
	testedRules := map[string]bool{}
	for _, c := range checkCases {
		testedRules[c.expectedRule] = true
		t.Run(c.name, func(t *testing.T) {
			history := newValidHistory()
			c.modify(history)
			violations := Check(history)
			var ruleNames []string
			for _, violation := range violations {
				ruleNames = append(ruleNames, violation.Rule)
			}
			if actual := strings.Join(slices.Compact(ruleNames), ", "); actual != c.expectedRule {
				t.Errorf("violated rules: %q, expected %q\n%v\n%s",
					actual, c.expectedRule, violations, FormatTimeline(history))
			}
		})
	}
	for _, rule := range rules {
		if !testedRules[rule.name] {
			t.Errorf("no case violates the rule %q", rule.name)
		}
	}
}

func TestCountOutcomesCountsOnlyCommandsThatArrived(t *testing.T) {
	history := newValidHistory()
	counts := CountOutcomes(history)
	if counts["two-way succeeded"] != 2 || counts["persistent succeeded"] != 1 || counts["replayed"] != 1 {
		t.Errorf("unexpected counts for the valid history: %v", counts)
	}
	history.Receipts = nil
	counts = CountOutcomes(history)
	if counts["two-way succeeded"] != 0 || counts["device limit reached"] != 0 {
		t.Errorf("unexpected counts without receipts: %v", counts)
	}
}

func TestFormatTimelineSelectsACommandAndItsFaults(t *testing.T) {
	history := newValidHistory()
	history.Faults = []Fault{
		{Name: "during", Start: 11500 * time.Millisecond, End: 12 * second},
		{Name: "after", Start: 40 * second, End: 41 * second},
	}
	expected := `Command Name=a Device=door Method=set Key=app Timeout=60.0000s
Request Kind=call Command=a Key=app Start=10.0000s End=13.0000s Status=200 TransactionID=a Reply=reply-a
Receipt Command=a Device=door WrittenAfter=10.0000s At=11.0000s
Fault   Name=during Start=11.5000s End=12.0000s
Message Command=a Device=door Method=set Reply=reply-a At=12.0000s`
	if actual := FormatTimeline(history, "a"); actual != expected {
		t.Errorf("timeline:\n%s\nexpected:\n%s", actual, expected)
	}
}
