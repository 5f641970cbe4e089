package jobs

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/batch"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

const (
	// maxTimerDelay bounds the error of a timer after a step of the wall clock.
	maxTimerDelay    = time.Minute
	errorLogInterval = time.Minute
)

var (
	errSuperseded  = errors.New("another runner has taken over the job")
	errKeyNotKnown = errors.New("this node has not yet read the job's API key")
)

// A runner is the batch.Source of one job. Apart from its atomic fields and wakeUp, only one goroutine uses it.
//
// Each Flush commits in one transaction the results since the last one and the next targets to start. After any error
// the runner reads the job from the database again, as it does after a crash.
type runner struct {
	*Service
	leader *leader
	ctx    context.Context // ends with the term
	id     string

	notifiedRevision  int64 // used only by the leader
	wakeUps           chan struct{}
	index             atomic.Pointer[targetIndex]
	isJobStale        atomic.Bool
	isRescanRequested atomic.Bool

	// Set by prepare, and in part again by refreshKey.
	key       *auth.Key
	request   *record.CallRequest
	scheduler *batch.Scheduler
	limiter   *rate.Limiter
	keySlots  *slotPool // nil until key has a maxInFlight

	timer        *time.Timer
	errorLimiter rate.Sometimes
	isDone       bool
	retryAt      time.Time // of the step that has failed
	*runnerState           // nil until loadState, and again after an error
}

// runnerState is what a runner derives from the database.
type runnerState struct {
	job      *StoredJob
	attempts map[*batch.Call]*attempt // those that the scheduler has, or is about to take
	queue    []*batch.Call            // committed as running, and not yet taken
	// unresolved are the attempts whose results only their stored calls can tell.
	unresolved []*attempt
	completed  []*attempt      // their results are not committed yet
	skipped    []skippedTarget // their results are not committed yet either

	ready      []target // pending targets that were online at readyAt
	readyAt    time.Time
	isScanDone bool // the last scan left no candidate

	// Zero unless the action is scheduled.
	resolveAt, undelayAt, rescanAt time.Time

	holdUntil  time.Time // no command starts before it
	retryDelay time.Duration
}

// A target is a device, with its index among the job's targets.
type target struct {
	index  int
	device string
}

// A skippedTarget is a pending target whose device has been deleted, or has left the scope of the job's key.
type skippedTarget struct {
	device string
	reason *apierror.Error
}

func newRunner(ctx context.Context, l *leader, id string, revision int64) *runner {
	r := &runner{
		Service: l.service, leader: l, ctx: ctx, id: id, notifiedRevision: revision, wakeUps: make(chan struct{}, 1),
		errorLimiter: rate.Sometimes{Interval: errorLogInterval},
	}
	r.index.Store(&targetIndex{})
	return r
}

func (r *runner) wakeUp() { workerpool.SendSignal(r.wakeUps) }

func (r *runner) run() {
	for err := r.prepare(); err != nil; err = r.prepare() {
		r.logError(err)
		if !timeutil.Sleep(r.ctx, errorRetryDelay) {
			return
		}
	}
	if r.isDone {
		return
	}
	r.timer = time.AfterFunc(0, r.wakeUp)
	defer r.timer.Stop()
	var keyWatch auth.Watch
	keyWatch.Start(r.key, r)
	defer keyWatch.Stop()
	r.NotifyKeyChanged()
	r.scheduler.Run(r.ctx)
}

// NotifyKeyChanged implements auth.Watcher. The rescan finds the offline targets that have left the key's scope.
func (r *runner) NotifyKeyChanged() {
	r.isRescanRequested.Store(true)
	r.wakeUp()
}

// refreshKey applies the limits of the key's current revision.
func (r *runner) refreshKey(job *StoredJob) {
	r.key = r.key.Current()
	r.limiter = newRateLimiter(job, r.key)
	if r.key.MaxInFlight > 0 {
		pool, _ := r.leader.slotsByKey.LoadOrStore(job.KeyID, &slotPool{})
		r.keySlots = pool.(*slotPool)
	}
}

// prepare sets the fields that depend only on the job's Spec and key.
func (r *runner) prepare() error {
	job, err := r.Store.FindJob(r.ctx, r.id)
	if job == nil {
		r.isDone = err == nil
		return err
	}
	job.Spec.Params, err = r.Store.ReadJobParams(r.ctx, r.id)
	if err != nil {
		return err
	}
	r.key, err = r.findKey(job)
	if err != nil {
		return err
	}
	r.request = newCallRequest(&job.Spec)
	r.request.User = rpc.NewStoredUser(job.Subject)
	r.request.Job = r.id
	r.request.Trace = job.Trace
	r.refreshKey(job)
	concurrency := min(job.Spec.Concurrency, job.Counts.Total, maxConcurrency)
	r.scheduler = r.Batches.NewScheduler(auth.Principal{Key: r.key, User: r.request.User}, concurrency, r)
	return nil
}

// findKey returns the job's API key, or a revoked one if the database confirms that it is deleted or expired.
func (r *runner) findKey(job *StoredJob) (*auth.Key, error) {
	if key := r.Keys.FindByName(job.Key); key != nil && key.Quota().ID == job.KeyID {
		return key, nil
	}
	isValid, err := r.Store.HasValidKey(r.ctx, job.KeyID)
	if err != nil {
		return nil, err
	}
	if isValid {
		return nil, errKeyNotKnown
	}
	key := &auth.Key{Name: job.Key}
	key.Activate(job.KeyID, nil)
	key.Revoke()
	return key, nil
}

// loadState fences the job's earlier runners, and reads its targets.
func (r *runner) loadState() error {
	fencingToken := rand.Text()
	job, err := r.Store.ChangeJob(r.ctx, r.id, func(job *StoredJob) (ResultChanges, error) {
		job.FencingToken = fencingToken
		return ResultChanges{}, nil
	})
	if job == nil || job.HasEnded() {
		r.isDone = err == nil
		return err
	}
	state := &runnerState{job: job, attempts: map[*batch.Call]*attempt{}}
	index := &targetIndex{}
	r.index.Store(index)
	targetCount := 0
	err = r.eachResultPage(r.ctx, job, 0, &ResultQuery{}, func(results []Result) (bool, error) {
		index.addPage(results)
		for offset, result := range results {
			if result.State == TargetRunning {
				state.unresolved = append(state.unresolved, newAttempt(targetCount+offset, result))
			}
		}
		targetCount += len(results)
		return true, nil
	})
	if err == nil {
		r.runnerState = state
	}
	return err
}

func (r *runner) logError(err error) {
	if r.ctx.Err() == nil {
		r.errorLimiter.Do(func() { r.Log.Warn("a job cannot make progress", "job", r.id, "error", err) })
	}
}

// CanStart implements batch.Source.
func (r *runner) CanStart() bool {
	return r.ctx.Err() == nil && r.runnerState != nil && len(r.attempts) > 0
}

// TakeCall implements batch.Source.
func (r *runner) TakeCall() *batch.Call {
	if len(r.queue) == 0 {
		return nil
	}
	call := r.queue[0]
	r.queue = r.queue[1:]
	return call
}

// BeginCall implements batch.Source. The idempotency key makes the call a stored one. A header cannot hold a line
// break, and the keys of a batch have a number after the first.
func (r *runner) BeginCall(call *batch.Call, request *record.CallRequest) (skipReason string) {
	request.ID = call.ID
	request.IdempotencyKey = "job\n" + r.id + "\n" + call.Device
	return ""
}

// ReportResult implements batch.Source.
func (r *runner) ReportResult(call *batch.Call, result record.CallResult) {
	if r.runnerState == nil || r.attempts[call] == nil {
		return // loadState finds its stored call
	}
	r.handleResult(r.attempts[call], result.Record)
	delete(r.attempts, call)
}

// Changed implements batch.Source.
func (r *runner) Changed() <-chan struct{} {
	if r.isDone || r.ctx.Err() != nil {
		return nil
	}
	return r.wakeUps
}

// Flush implements batch.Source.
func (r *runner) Flush() {
	if r.isDone || r.ctx.Err() != nil {
		return
	}
	if delay := time.Until(r.retryAt); delay > 0 {
		r.timer.Reset(delay)
		return
	}
	nextAt, err := r.runStep()
	if err != nil {
		// The lease decides between two runners: the one that has lost it ends with its term.
		r.logError(err)
		r.runnerState = nil
		r.retryAt = time.Now().Add(errorRetryDelay)
		nextAt = r.retryAt
	}
	if r.isDone {
		r.reserveSlots(0, 0)
		r.notifyJobsChanged()
	}
	if !nextAt.IsZero() {
		r.timer.Reset(min(time.Until(nextAt), maxTimerDelay))
	}
}
