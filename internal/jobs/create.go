package jobs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"log/slog"
	"time"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

const (
	maxCreationsPerKey = 2
	// A job's weight is in targets, whose results need about bytesPerTarget each.
	bytesPerTarget = 100
	minWeight      = 100
	// maxQueueWait bounds the part of a command's timeout that it spends behind other calls to its device.
	maxQueueWait = time.Second
)

// CreateOptions accompany a Spec.
type CreateOptions struct {
	DryRun bool
	// IdempotencyKey is unique among the jobs of one API key or subject, for as long as its job is retained. A header
	// cannot hold a line break, so a key that has one differs from every user's.
	IdempotencyKey string
	Schedule       string
	Trace          *tracecontext.Context // the parent of the job's calls, or nil
}

// Creation is the result of Create and Retry.
type Creation struct {
	Job      *Job
	Replayed bool // Job was created by an earlier request with the same idempotency key

	// Only in a dry run.
	Targets     []PlannedTarget // the first MaxPlannedTargets, in the order of their stages
	OnlineCount int             // of all targets
}

// creationRequest is what Create and Retry have in common. Its JSON is the input of the fingerprint.
type creationRequest struct {
	Spec           Spec   `json:"spec"`
	RetryOf        string `json:"retryOf,omitzero"`
	IncludeInDoubt bool   `json:"includeInDoubt,omitzero"`

	options        CreateOptions
	targets        targetSource
	retrySelection retrySelection
}

// Validate returns the error with which Create would reject spec whatever devices exist, or nil.
func (s *Service) Validate(principal auth.Principal, spec *Spec) error {
	if err := spec.validateSelector(); err != nil {
		return err
	}
	_, err := s.validateSpec(principal, spec)
	return err
}

// validateSpec returns the request of the job's commands, without a device.
func (s *Service) validateSpec(principal auth.Principal, spec *Spec) (*record.CallRequest, error) {
	if err := spec.validate(); err != nil {
		return nil, err
	}
	input := &calls.Input{CallRequest: *newCallRequest(spec)}
	if err := s.Calls.Prepare(principal, input); err != nil {
		return nil, err
	}
	switch {
	case len(spec.Method)+len(spec.Params) > s.Batches.MaxCallBytes:
		return nil, apierror.Errorf(apierror.TooLarge,
			"method and params are over the limit of %d bytes for one call (sizes.body)", s.Batches.MaxCallBytes)
	case spec.Deadline > s.Settings.MaxDeadline:
		return nil, apierror.Invalidf("deadline is over the limit of %v (jobs.maxDeadline)", s.Settings.MaxDeadline)
	case time.Until(spec.NotBefore) > s.Calls.MaxDelay:
		return nil, apierror.Invalidf("notBefore is more than %v away (persistent.maxDelay)", s.Calls.MaxDelay)
	}
	for _, id := range spec.Devices {
		if err := principal.CheckDevice(id); err != nil {
			return nil, err
		}
	}
	return &input.CallRequest, nil
}

func newCallRequest(spec *Spec) *record.CallRequest {
	return &record.CallRequest{Request: rpc.Request{
		Method: spec.Method, Params: spec.Params, IsBinary: spec.IsBinary, OneWay: spec.OneWay,
		Timeout: spec.Timeout, Wait: min(spec.Timeout/10, maxQueueWait), Weight: 1,
	}}
}

// Create resolves the targets of spec, and stores a job for them.
func (s *Service) Create(
	ctx context.Context, principal auth.Principal, spec *Spec, options CreateOptions,
) (Creation, error) {
	if err := spec.validateSelector(); err != nil {
		return Creation{}, err
	}
	request := &creationRequest{Spec: *spec, options: options, targets: s.selectTargets(principal, spec)}
	return s.createJob(ctx, principal, request)
}

func (s *Service) createJob(ctx context.Context, principal auth.Principal, request *creationRequest) (Creation, error) {
	call, err := s.validateSpec(principal, &request.Spec)
	if err != nil {
		return Creation{}, err
	}
	job, err := s.newJob(principal, request, call)
	if err != nil {
		return Creation{}, err
	}
	release, err := s.creations.Acquire(ctx, principal.Name, maxCreationsPerKey)
	if err != nil {
		return Creation{}, err
	}
	defer release()
	targets := s.checkTargets(principal, call, request.Spec.MaxDevices, request.targets)
	if request.options.DryRun {
		return s.planJob(ctx, job, targets)
	}
	earlier, err := s.Store.FindJobByKey(ctx, job.IdempotencyScope(), job.IdempotencyKey)
	if earlier == nil && err == nil {
		earlier, err = s.storeJob(ctx, job, targets)
	}
	if err != nil {
		return Creation{}, err
	}
	if earlier != nil {
		return s.replayCreation(ctx, principal, earlier, job.Fingerprint)
	}
	s.Metrics.CountCreation()
	s.Audit.LogChange(principal, "job created", slog.String("job", job.ID), audit.NewTextAttr("name", job.Spec.Name),
		audit.NewTextAttr("method", job.Spec.Method), slog.Int("count", job.Counts.Total))
	return Creation{Job: &job.Job}, nil
}

// newJob returns a job without an id, which setTargetCount completes.
func (s *Service) newJob(
	principal auth.Principal, request *creationRequest, call *record.CallRequest,
) (*StoredJob, error) {
	fingerprint, err := request.computeFingerprint()
	if err != nil {
		return nil, err
	}
	spec := request.Spec
	spec.Devices = nil
	spec.Params = call.Params
	spec.Timeout = call.Timeout
	spec.Deadline = min(spec.getDeadline(), s.Settings.MaxDeadline)
	scope := principal.DeviceScope()
	return &StoredJob{
		Job: Job{
			Key: principal.Name, Schedule: request.options.Schedule, RetryOf: request.RetryOf, Spec: spec,
			Subject: principal.User.GetSubject(), State: Scheduled, Stage: 1,
		},
		KeyID: principal.Quota().ID, DeviceScope: scope.Patterns, LabelScope: scope.Labels,
		IdempotencyKey: request.options.IdempotencyKey, Fingerprint: fingerprint, Trace: request.options.Trace,
		retrySelection: request.retrySelection,
	}, nil
}

// computeFingerprint ignores the white space in params. Fingerprints are stored, so a new field may add bytes only if
// it is set.
func (r creationRequest) computeFingerprint() (string, error) {
	if !r.Spec.IsBinary && r.Spec.Params != nil {
		params := jsontext.Value(bytes.Clone(r.Spec.Params))
		_ = params.Compact() // params have been validated
		r.Spec.Params = params
	}
	r.Spec.NotBefore = r.Spec.NotBefore.UTC()
	hash := sha256.New()
	if err := json.MarshalWrite(hash, r, json.Deterministic(true), jsonv1.FormatDurationAsNano(true)); err != nil {
		return "", apierror.Invalidf("the job cannot be stored: %v", err)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16]), nil
}

// setTargetCount sets the fields of a new job that depend on its targets, or on the time at which they are known.
func (j *StoredJob) setTargetCount(total int) {
	now := getTime()
	j.Counts = Counts{Total: total, Pending: total}
	j.StageSizes = j.Spec.getStageSizes(total)
	j.Weight = max(minWeight, total+len(j.Spec.Params)/bytesPerTarget)
	budget := cmp.Or(j.Spec.getFailureBudget(total), batch.DefaultConcurrency)
	j.Spec.Concurrency = cmp.Or(j.Spec.Concurrency, j.Spec.MaxFailures, min(budget, batch.DefaultConcurrency))
	j.CreatedAt = now
	j.DeadlineAt = j.Spec.NotBefore.Add(j.Spec.Deadline)
	if !now.Before(j.Spec.NotBefore) {
		j.start(now)
		j.DeadlineAt = now.Add(j.Spec.Deadline)
	}
}

// storeJob writes the targets in several transactions, so that other writers do not wait for long.
func (s *Service) storeJob(ctx context.Context, job *StoredJob, targets targetSource) (earlier *StoredJob, err error) {
	job.ID = rpc.NewID()
	writer := pageWriter{store: s.Store, jobID: job.ID}
	defer func() {
		if writer.pageCount > 0 && (err != nil || earlier != nil) {
			_ = s.Store.DiscardJobDraft(context.WithoutCancel(ctx), job.ID) // otherwise PruneJobs deletes it
		}
	}()
	err = targets(ctx, func(ids []string) error { return writer.addTargets(ctx, ids) })
	if err == nil {
		err = writer.writePages(ctx, len(writer.buffer))
	}
	if err != nil {
		return nil, err
	}
	job.setTargetCount(writer.targetCount)
	defer s.notifyJobsChanged()
	return s.Store.AddJob(ctx, job, func(usage Usage) error { return s.admitJob(job, usage) })
}

func (s *Service) admitJob(job *StoredJob, usage Usage) error {
	const advice = "cancel one, or retry when one has ended"
	switch {
	case usage.KeyJobCount >= s.Settings.MaxOpenPerKey:
		return apierror.Errorf(apierror.RateLimited,
			"key %q has %d jobs open (jobs.maxOpenPerKey); %s", job.Key, usage.KeyJobCount, advice)
	case usage.JobCount >= s.Settings.MaxOpen:
		return apierror.Errorf(apierror.RateLimited,
			"the gateway has %d jobs open (jobs.maxOpen); %s", usage.JobCount, advice)
	case usage.KeyWeight+job.Weight > s.Settings.MaxStoredTargets:
		return apierror.Errorf(apierror.RateLimited,
			"the open jobs of key %q would have over %d targets (jobs.maxStoredTargets); %s",
			job.Key, s.Settings.MaxStoredTargets, advice)
	}
	return nil
}

func (s *Service) replayCreation(
	ctx context.Context, principal auth.Principal, earlier *StoredJob, fingerprint string,
) (Creation, error) {
	if earlier.Fingerprint != fingerprint {
		return Creation{}, apierror.Errorf(apierror.Conflict,
			"this Idempotency-Key was used for job %s, which has other fields; use a new key for a new job", earlier.ID)
	}
	if !principal.CoversJob(earlier.getScope()) { // a subject may have had another API key
		return Creation{}, apierror.Errorf(apierror.Conflict,
			"this Idempotency-Key was used for job %s, which is outside the scope of key %q", earlier.ID, principal.Name)
	}
	job, err := s.loadView(ctx, principal, earlier)
	return Creation{Job: job, Replayed: true}, err
}
