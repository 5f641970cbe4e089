package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// BatchCall is a command for one device, or for all the devices that have these labels.
type BatchCall struct {
	Device string
	Labels map[string]string
	Command
}

// BatchOptions configure a batch. A zero field selects the gateway's default.
type BatchOptions struct {
	DryRun         bool // list the targets, and send nothing
	MaxFailures    int  // start no more calls once this many that were sent have failed
	Concurrency    int
	IdempotencyKey string // makes it safe to repeat an interrupted batch
}

// BatchResult is the result of one call of a batch. The call failed if Code is set.
type BatchResult struct {
	Index         int      `json:"index"` // of the call in the input
	Device        string   `json:"device"`
	TransactionID string   `json:"transactionId,omitzero"`
	Status        int      `json:"status,omitzero"` // the HTTP status of the equivalent single call
	Skipped       bool     `json:"skipped,omitzero"`
	Online        *bool    `json:"online,omitzero"` // in a dry run
	State         State    `json:"state,omitzero"`  // of a persistent command
	Code          Code     `json:"code,omitzero"`
	Delivery      Delivery `json:"delivery,omitzero"`
	Detail        string   `json:"detail,omitzero"`
	Replayed      bool     `json:"replayed,omitzero"`
	BestEffort    bool     `json:"bestEffort,omitzero"`
	Answer
}

// BatchSummary counts the calls of a completed batch.
type BatchSummary struct {
	Total     int  `json:"total"`
	Succeeded int  `json:"succeeded"`
	Failed    int  `json:"failed"`
	Skipped   int  `json:"skipped"`
	DryRun    bool `json:"dryRun,omitzero"`
}

// EncodeBatch returns the input for [Client.Batch].
func EncodeBatch(calls ...BatchCall) ([]byte, error) {
	var input []byte
	for _, call := range calls {
		if call.IdempotencyKey != "" {
			return nil, newInvalidRequestError("a batch has one idempotency key for all its calls; put it in BatchOptions")
		}
		line, err := call.encode(callBody{Device: call.Device, Labels: call.Labels, OneWay: call.OneWay})
		if err != nil {
			return nil, err
		}
		input = append(append(input, line...), '\n')
	}
	return input, nil
}

// Batch runs the calls in input, which comes from [EncodeBatch] or is any JSON that POST /batch accepts, and passes
// each result to report as it arrives. A failed call is a result, not an error. Canceling ctx stops the batch. After an
// error whose Delivery is Sent, any unreported call may have run.
func (c *Client) Batch(
	ctx context.Context, input []byte, options BatchOptions, report func(*BatchResult),
) (*BatchSummary, error) {
	query := buildDryRunQuery(options.DryRun)
	setIntParam(query, "maxFailures", options.MaxFailures)
	setIntParam(query, "concurrency", options.Concurrency)
	response, err := c.doRequest(ctx, request{
		method: http.MethodPost, path: "/batch", query: query,
		body: bytes.NewReader(input), contentType: batchContentType, idempotencyKey: options.IdempotencyKey,
	})
	if err != nil {
		return nil, err
	}
	defer closeBody(response)
	if !hasContentType(response, batchContentType) {
		return nil, newUnexpectedResponseError(response)
	}
	return readBatch(response.Body, report)
}

const batchContentType = "application/x-ndjson"

func readBatch(body io.Reader, report func(*BatchResult)) (*BatchSummary, error) {
	for lines := bufio.NewReader(body); ; {
		text, err := lines.ReadBytes('\n')
		if err != nil {
			return nil, newInterruptedError(err)
		}
		var line struct {
			BatchResult
			Summary *BatchSummary `json:"summary"`
		}
		if err := json.Unmarshal(text, &line); err != nil {
			return nil, newInterruptedError(err)
		}
		if line.Summary != nil {
			_, _ = lines.Peek(1) // reading to EOF lets the transport reuse the connection
			return line.Summary, nil
		}
		report(&line.BatchResult)
	}
}
