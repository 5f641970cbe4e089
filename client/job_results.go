package client

import (
	"context"
	"io"
	"iter"
	"net/url"
	"time"
)

// TargetState is the state of a job's command to one device.
type TargetState string

// The states of a job's device. The last three are final.
const (
	TargetPending   TargetState = "pending"
	TargetRunning   TargetState = "running"
	TargetSucceeded TargetState = "succeeded"
	TargetFailed    TargetState = "failed"
	TargetSkipped   TargetState = "skipped"
)

// JobResult is the result of a job for one device.
type JobResult struct {
	Device        string      `json:"device"`
	State         TargetState `json:"state"`
	Delivery      Delivery    `json:"delivery"`
	Code          Code        `json:"code,omitzero"`
	Detail        string      `json:"detail,omitzero"`
	TransactionID string      `json:"transactionId,omitzero"` // [Client.Record] returns the reply
	Stage         int         `json:"stage,omitzero"`         // 0 if no command was started
	EndedAt       time.Time   `json:"endedAt,omitzero"`
}

// JobResultFilter selects results. The zero value selects all.
type JobResultFilter struct {
	State    TargetState
	Code     Code
	PageSize int // how many to fetch at a time; 100 if zero
}

func (f JobResultFilter) buildQuery() url.Values {
	return buildQuery(map[string]string{"state": string(f.State), "code": string(f.Code)})
}

// JobResults lists the results of the job id, in order of device id.
func (c *Client) JobResults(ctx context.Context, id string, filter JobResultFilter) iter.Seq2[*JobResult, error] {
	return iteratePages[*JobResult](ctx, c, buildPath("jobs", id)+"/results", filter.buildQuery, filter.PageSize)
}

// ExportJobResults streams the results of the job id to output as CSV. It fails with CutOff, and leaves
// the output incomplete, if the response is interrupted or output returns an error.
func (c *Client) ExportJobResults(ctx context.Context, id string, filter JobResultFilter, output io.Writer) error {
	return c.exportCSV(ctx, buildPath("jobs", id)+"/results", filter.buildQuery(), output)
}
