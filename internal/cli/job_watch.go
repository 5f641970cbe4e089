package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/twoway/twoway/client"
	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// A job is read at a tenth of the time that it has been watched, within these bounds.
	minJobPollInterval = 50 * time.Millisecond
	maxJobPollInterval = time.Second
	// jobPollTimeout ends a request to a node that has stopped responding.
	jobPollTimeout = 30 * time.Second
	// countsInterval is the minimum time between two lines that differ only in their counts or time left.
	countsInterval = 5 * time.Second
	// jobBarWidth keeps the bar and its description within 80 columns.
	jobBarWidth = 10
)

type watchJobCommand struct{ jobArgument }

func (*watchJobCommand) Help() string {
	return `It prints a line at each change of state or stage, and reconnects if the gateway restarts.
Ctrl-C leaves the job running.

` + jobExitCodesHelp
}

func (c *watchJobCommand) Run(ctx context.Context, s *Session) error {
	job, err := s.Job(ctx, c.ID, 0)
	if err != nil {
		return err
	}
	return s.watchJob(ctx, job)
}

// A jobWatcher shows the progress of one job.
type jobWatcher struct {
	*Session
	bar                *progressbar.ProgressBar
	estimator          timeEstimator
	printedJob         *client.Job
	printedAt          time.Time
	hasPrintedEstimate bool
	isDisconnected     bool
}

func (s *Session) watchJob(ctx context.Context, job *client.Job) error {
	w := &jobWatcher{Session: s, bar: newProgressBar(job.Counts.Total, "", progressbar.OptionSetWidth(jobBarWidth),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false))}
	defer func() { _ = w.bar.Clear() }()
	endedJob, err := w.followJob(ctx, job)
	switch {
	case err == nil:
		return newJobEndError(endedJob)
	case ctx.Err() != nil:
		return newExitError(exitFailure, "interrupted; the job continues, and gateway jobs cancel %s stops it", job.ID)
	}
	return newExitError(exitFailure, "job %s cannot be watched any longer: %w", job.ID, err)
}

// followJob shows job and its later snapshots, and returns the one that has ended.
func (w *jobWatcher) followJob(ctx context.Context, job *client.Job) (*client.Job, error) {
	for startedAt := time.Now(); ; {
		err := w.showJob(job)
		if err != nil || job.HasEnded() {
			return job, err
		}
		job, err = w.pollJob(ctx, job.ID, min(max(time.Since(startedAt)/10, minJobPollInterval), maxJobPollInterval))
		if err != nil {
			return nil, err
		}
	}
}

// pollJob reads the job after delay. It retries for as long as the gateway is unavailable.
func (w *jobWatcher) pollJob(ctx context.Context, id string, delay time.Duration) (*client.Job, error) {
	for {
		timeutil.Sleep(ctx, delay)
		requestCtx, cancel := context.WithTimeout(ctx, jobPollTimeout)
		job, err := w.Job(requestCtx, id, 0)
		cancel()
		if ctx.Err() != nil || (err != nil && !isTransient(err)) {
			return job, err
		}
		w.reportConnection(err)
		if err == nil {
			return job, nil
		}
		delay = maxJobPollInterval
	}
}

// isTransient reports whether a read may succeed later. A proxy responds with a 5xx while its gateway is down.
func isTransient(err error) bool {
	clientErr, ok := errors.AsType[*client.Error](err)
	return ok && (clientErr.Code == client.Unreachable || clientErr.Code == client.CutOff ||
		clientErr.Status == http.StatusTooManyRequests || clientErr.Status >= http.StatusInternalServerError)
}

// reportConnection prints a line at the first error of a series, and at the success that ends it.
func (w *jobWatcher) reportConnection(err error) {
	if w.isDisconnected == (err != nil) {
		return
	}
	w.isDisconnected = err != nil
	_ = w.bar.Clear()
	if w.isDisconnected {
		printStderr("%v; retrying until Ctrl-C.", err)
	} else {
		printStderr("Reconnected.")
	}
}

func (w *jobWatcher) showJob(job *client.Job) error {
	now := time.Now()
	timeLeft := w.estimator.describeTimeLeft(job, now)
	if w.isLineDue(job, now) {
		w.printedJob = job
		w.printedAt = now
		w.hasPrintedEstimate = w.estimator.hasEstimate
		_ = w.bar.Clear()
		if err := printData(w.formatLine(job, now, timeLeft)); err != nil {
			return err
		}
	}
	if !job.HasEnded() {
		w.bar.Describe(fmt.Sprintf("stage %s, %d failed, %s", formatCurrentStage(job), job.Counts.Failed, timeLeft))
		_ = w.bar.Set(countEndedTargets(job.Counts))
	}
	return nil
}

// isLineDue leaves a change of the counts to the progress bar, if that is visible.
func (w *jobWatcher) isLineDue(job *client.Job, now time.Time) bool {
	previous := w.printedJob
	if previous == nil || job.HasEnded() || job.State != previous.State || job.Stage != previous.Stage ||
		!job.NextStageAt.Equal(previous.NextStageAt) {
		return true
	}
	hasChanged := job.Counts != previous.Counts || w.estimator.hasEstimate != w.hasPrintedEstimate
	return hasChanged && now.Sub(w.printedAt) >= countsInterval && !isTerminal(os.Stderr)
}

func (w *jobWatcher) formatLine(job *client.Job, now time.Time, timeLeft string) []byte {
	if w.isJSON {
		return marshalJSONLine(job)
	}
	status := formatJobStatus(&job.JobStatus, formatCurrentStage(job))
	if job.State == client.JobRunning || job.State == client.JobScheduled {
		status += "; " + timeLeft
	}
	return formatStreamedRow("%s  %s", now.Format(time.TimeOnly), status)
}

// newJobEndError returns nil for a job that has succeeded.
func newJobEndError(job *client.Job) error {
	switch job.State {
	case client.JobSucceeded:
		return nil
	case client.JobCancelled:
		return newExitError(exitJobCancelled, "the job was cancelled; see gateway jobs results %s", job.ID)
	default:
		return newExitError(exitJobFailed, "the job has failed; see gateway jobs results %s", job.ID)
	}
}
