package schedules_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/internal/schedules"
	"github.com/twoway/twoway/internal/store"
)

const scheduleName = "nightly"

// A fixture runs services on one SQLite database under a fake clock, which starts at 2000-01-01T00:00:00Z. It replaces
// the job service, and the queries for jobs.
type fixture struct {
	*store.Store
	t         *testing.T
	principal auth.Principal

	mu             sync.Mutex
	jobKeys        []string // the idempotency key of each job, whose id is its index
	jobTimes       []time.Time
	jobDuration    time.Duration
	createDuration time.Duration
	errBeforeJob   error
	afterJob       func() // called once a job exists, before Create returns
	dueQueryCount  int
}

func runWithFixture(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		database, err := store.Open(t.Context(), t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = database.Close() })
		key := &auth.Key{Name: "admin", Role: auth.Admin}
		key.Activate("", nil)
		test(t, &fixture{Store: database, t: t, principal: auth.Principal{Key: key}, afterJob: func() {}})
	})
}

func (f *fixture) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fixture) Create(
	_ context.Context, _ auth.Principal, _ *jobs.Spec, options jobs.CreateOptions,
) (jobs.Creation, error) {
	time.Sleep(f.createDuration)
	f.mu.Lock()
	defer f.mu.Unlock()
	if options.DryRun || f.errBeforeJob != nil {
		return jobs.Creation{}, f.errBeforeJob
	}
	if !slices.Contains(f.jobKeys, options.IdempotencyKey) {
		f.jobKeys = append(f.jobKeys, options.IdempotencyKey)
		f.jobTimes = append(f.jobTimes, time.Now())
	}
	f.afterJob()
	return jobs.Creation{Job: &jobs.Job{ID: fmt.Sprint(slices.Index(f.jobKeys, options.IdempotencyKey))}}, nil
}

func (f *fixture) Get(_ context.Context, _ auth.Principal, id string) (*jobs.Job, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	job := &jobs.Job{ID: id}
	for index, createdAt := range f.jobTimes {
		if fmt.Sprint(index) == id && time.Since(createdAt) >= f.jobDuration {
			job.EndedAt = createdAt.Add(f.jobDuration)
		}
	}
	return job, nil
}

func (f *fixture) FindJobByKey(_ context.Context, _, idempotencyKey string) (*jobs.StoredJob, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if index := slices.Index(f.jobKeys, idempotencyKey); index >= 0 {
		return &jobs.StoredJob{Job: jobs.Job{ID: fmt.Sprint(index)}}, nil
	}
	return nil, nil
}

func (f *fixture) ListDueSchedules(ctx context.Context, now time.Time) ([]schedules.DueSchedule, time.Time, error) {
	f.update(func() { f.dueQueryCount++ })
	return f.Store.ListDueSchedules(ctx, now)
}

func (f *fixture) newService() *schedules.Service {
	log := slog.New(slog.DiscardHandler)
	auditLog, _ := audit.Open(audit.Settings{}, log) // only a file can fail
	return schedules.New(schedules.Options{
		Settings: schedules.DefaultSettings(), Store: f, Jobs: f, Audit: auditLog, Log: log,
		FindKey: func(string) *auth.Key { return f.principal.Key }, CountRun: func(string) {},
	})
}

// startNode runs a service until the test ends. After kill, the service completes no database operation.
func (f *fixture) startNode() (service *schedules.Service, kill func()) {
	service = f.newService()
	ctx, cancel := context.WithCancel(f.t.Context())
	var node sync.WaitGroup
	node.Go(func() { service.Run(ctx) })
	f.t.Cleanup(node.Wait)
	synctest.Wait()
	return service, cancel
}

func (f *fixture) createSchedule(cron, timeZone string) {
	f.t.Helper()
	fields := schedules.Change{Cron: &cron, TimeZone: &timeZone, Job: &jobs.Spec{Method: "set"}}
	if _, err := f.newService().Create(f.t.Context(), f.principal, scheduleName, fields, false); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) setPaused(service *schedules.Service, isPaused bool) {
	f.t.Helper()
	f.applyChange(service, schedules.Change{IsPaused: &isPaused})
}

func (f *fixture) applyChange(service *schedules.Service, change schedules.Change) {
	f.t.Helper()
	if _, err := service.Update(f.t.Context(), f.principal, scheduleName, change, false); err != nil {
		f.t.Fatal(err)
	}
}

const timeLayout = "01-02 15:04:05"

// sleepUntil advances the clock to a time in UTC, and lets the services do what is due then.
func (f *fixture) sleepUntil(text string) {
	f.t.Helper()
	end, err := time.Parse("2006-"+timeLayout, "2000-"+text)
	if err != nil {
		f.t.Fatal(err)
	}
	time.Sleep(time.Until(end))
	synctest.Wait()
}

func (f *fixture) assertJobTimes(expected ...string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	var actual []string
	for _, createdAt := range f.jobTimes {
		actual = append(actual, createdAt.UTC().Format(timeLayout))
	}
	if !slices.Equal(actual, expected) {
		f.t.Errorf("jobs were created at %q, expected %q", actual, expected)
	}
}

// assertLatestRuns compares the newest runs with "TIME STATE JOB_OR_REASON", and returns the number of runs.
func (f *fixture) assertLatestRuns(expected ...string) (runCount int) {
	f.t.Helper()
	schedule, err := f.FindSchedule(f.t.Context(), scheduleName)
	if err != nil {
		f.t.Fatal(err)
	}
	var actual []string
	for _, run := range schedule.Runs {
		actual = append(actual, fmt.Sprintf("%s %s %s", run.ScheduledAt.Format(timeLayout), run.State, run.JobID+run.Reason))
	}
	if len(actual) < len(expected) || !slices.Equal(actual[:len(expected)], expected) {
		f.t.Errorf("the runs are %q, expected %q first", actual, expected)
	}
	return len(actual)
}
