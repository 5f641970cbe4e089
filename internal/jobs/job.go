package jobs

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// State is the lifecycle state of a job.
type State string

// The states of a job. The last three are final.
const (
	Scheduled State = "scheduled"
	Running   State = "running"
	Paused    State = "paused"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// States lists every State.
var States = []State{Scheduled, Running, Paused, Succeeded, Failed, Cancelled}

// IsFinal reports whether the job starts no more commands.
func (s State) IsFinal() bool { return s == Succeeded || s == Failed || s == Cancelled }

// Counts are the numbers of a job's targets by state. Total is the sum of the others.
type Counts struct {
	Total     int `json:"total"`
	Pending   int `json:"pending"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Skipped   int `json:"skipped"`
}

// getCounter returns the field of c that counts state.
func (c *Counts) getCounter(state TargetState) *int {
	switch state {
	case TargetRunning:
		return &c.Running
	case TargetSucceeded:
		return &c.Succeeded
	case TargetFailed:
		return &c.Failed
	case TargetSkipped:
		return &c.Skipped
	default:
		return &c.Pending
	}
}

func (c *Counts) moveTargets(count int, from, to TargetState) {
	*c.getCounter(from) -= count
	*c.getCounter(to) += count
}

// Job is a snapshot of one job. It is stored as JSON, so its tags must not change.
type Job struct {
	ID       string `json:"id"`                // "" in a dry run
	Key      string `json:"key"`               // the name of the API key under which it runs
	Subject  string `json:"subject,omitzero"`  // of the user who has created it or its schedule
	Schedule string `json:"schedule,omitzero"` // the name of the schedule that has created it
	RetryOf  string `json:"retryOf,omitzero"`  // the id of the job whose targets it repeats
	// RetriedBy is the id of the first job whose RetryOf is this one.
	RetriedBy string `json:"retriedBy,omitzero"`
	// InDoubtRetriedBy is the id of the retry that has the targets in doubt. It may equal RetriedBy.
	InDoubtRetriedBy string `json:"inDoubtRetriedBy,omitzero"`
	// Spec has the effective Timeout, Deadline and Concurrency, and no Devices. In a Page it has no Params.
	Spec       Spec `json:"spec"`
	IsRedacted bool `json:"-"` // Spec.Params is withheld from the reader

	State  State  `json:"state"`
	Reason string `json:"reason,omitzero"` // why the job is paused, failed or cancelled
	Counts Counts `json:"counts"`
	Tally  Tally  `json:"tally,omitzero"`
	// Remainder is the result of the targets that have none stored, once State is final.
	Remainder Remainder `json:"remainder,omitzero"`

	Stage       int       `json:"stage"`                // the current stage, from 1
	StageSizes  []int     `json:"stageSizes"`           // the number of targets of each stage, including the last
	NextStageAt time.Time `json:"nextStageAt,omitzero"` // zero unless the job waits for the pause of Stage
	// IsAwaitingResume is set if the job waits at the manual pause of Stage.
	IsAwaitingResume bool `json:"awaitingResume,omitzero"`

	CreatedAt  time.Time `json:"createdAt"`
	StartedAt  time.Time `json:"startedAt,omitzero"` // zero while the job is scheduled
	DeadlineAt time.Time `json:"deadlineAt"`
	EndedAt    time.Time `json:"endedAt,omitzero"` // zero until State is final and no command is running
}

// HasEnded reports whether the job's counts and results are final. A cancelled or failed job ends when the commands
// that it has sent do.
func (j *Job) HasEnded() bool { return !j.EndedAt.IsZero() }

// GetResumeStage returns the stage that Resume would continue or start, or 0 unless the job is paused.
func (j *Job) GetResumeStage() int {
	switch {
	case j.State != Paused:
		return 0
	case j.IsAwaitingResume:
		return j.Stage + 1
	}
	return j.Stage
}

// TargetState is the state of a job's command to one device.
type TargetState string

// The states of a target. The last three are final.
const (
	TargetPending   TargetState = "pending"
	TargetRunning   TargetState = "running"
	TargetSucceeded TargetState = "succeeded"
	TargetFailed    TargetState = "failed"
	TargetSkipped   TargetState = "skipped"
)

// TargetStates lists every TargetState.
var TargetStates = []TargetState{TargetPending, TargetRunning, TargetSucceeded, TargetFailed, TargetSkipped}

// Result is the state of one target.
type Result struct {
	Device        string
	State         TargetState
	Delivery      rpc.Delivery
	Code          apierror.Code // "" unless the target has failed or been skipped
	Detail        string        // explains Code; never has a device's reply
	TransactionID string        // "" if no command was started; GET /calls/{id} has the reply
	Stage         int           // 0 if no command was started
	EndedAt       time.Time     // zero unless a command was started and has ended
}

// isInDoubt reports whether the command may have run without a reply.
func (r *Result) isInDoubt() bool {
	hasReply := r.State == TargetSucceeded || r.Code == apierror.DeviceError || r.Code == apierror.BadReply
	return r.Delivery != rpc.NotSent && !hasReply
}
