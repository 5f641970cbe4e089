package httpapi

import (
	"cmp"
	"context"
	"math"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/transport"
)

func handleBatch(rc *requestContext) error {
	options, isDryRun, err := rc.parseBatchOptions()
	if err != nil {
		return err
	}
	body, err := rc.ReadBody(rc.Sizes.Batch, "sizes.batch")
	if err != nil {
		return err
	}
	defer body.Release()
	b := rc.api.Batches.New(rc.Principal, options)
	if err := rc.decodeBatch(body.Bytes, b); err != nil {
		return err
	}
	release, err := b.ReserveMemory()
	if err != nil {
		return err
	}
	defer release()
	var problems []transport.Problem
	if isDryRun {
		problems, err = b.GetProblems()
	}
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(rc.Context())
	defer cancel()
	writer := &batchWriter{
		Stream:  rc.StartStream(httpio.ContentTypeNDJSON),
		summary: batchSummary{Total: len(b.Calls), DryRun: isDryRun},
	}
	writer.OnWriteError = cancel
	if isDryRun {
		for i := range b.Calls {
			writer.writeDryRunLine(&b.Calls[i], problems[i] == transport.NoProblem)
		}
	} else {
		b.Run(ctx, writer)
	}
	httpio.WriteLine(writer.Stream, map[string]batchSummary{"summary": writer.summary})
	writer.Close()
	return nil
}

func (rc *requestContext) parseBatchOptions() (options batch.Options, isDryRun bool, err error) {
	var errs [4]error
	options.IdempotencyKey, errs[0] = rc.ParseIdempotencyKey()
	options.MaxFailures, errs[1] = rc.parseIntParam("maxFailures", 0, math.MaxInt32)
	options.Concurrency, errs[2] = rc.parseIntParam("concurrency", 0, math.MaxInt32)
	isDryRun, errs[3] = rc.parseBoolParam("dryRun")
	options.Trace = tracecontext.ParseHeader(rc.Request.Header)
	return options, isDryRun, cmp.Or(errs[:]...)
}
