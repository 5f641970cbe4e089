package jobs

import (
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

func newTestJob(spec Spec, total int) *StoredJob {
	spec.Deadline = time.Hour
	job := &StoredJob{Job: Job{Spec: spec, State: Scheduled, Stage: 1}}
	job.setTargetCount(total)
	return job
}

func TestNextStageWaitsForRunningCommandsAndThePause(t *testing.T) {
	job := newTestJob(Spec{Stages: []Stage{{Count: 2, Pause: time.Minute}}}, 5)
	assertStartable := func(elapsed time.Duration, expected int) {
		t.Helper()
		job.advance(job.CreatedAt.Add(elapsed), false)
		if actual := job.countStartable(); actual != expected {
			t.Errorf("after %v, %d commands may start, expected %d", elapsed, actual, expected)
		}
	}
	assertStartable(0, 2)
	job.Counts = Counts{Total: 5, Pending: 3, Running: 1, Succeeded: 1}
	assertStartable(5*time.Minute, 0)
	job.Counts.moveTargets(1, TargetRunning, TargetFailed)
	assertStartable(6*time.Minute, 0)
	assertStartable(7*time.Minute-time.Microsecond, 0)
	assertStartable(7*time.Minute, 3)
}

func TestDeadlineSkipsPendingTargetsAndAwaitsRunningOnes(t *testing.T) {
	expectedCodes := map[bool]apierror.Code{true: apierror.DeviceOffline, false: apierror.Timeout}
	for areAllOffline, expectedCode := range expectedCodes {
		job := newTestJob(Spec{}, 3)
		job.Counts.moveTargets(1, TargetPending, TargetRunning)
		job.advance(job.DeadlineAt, areAllOffline)
		expectedCounts := Counts{Total: 3, Running: 1, Skipped: 2}
		if job.State != Failed || job.HasEnded() || job.Counts != expectedCounts {
			t.Errorf("the job is %+v, expected it to be failed and open, with %+v", job.Job, expectedCounts)
		}
		if result := job.getDefaultResult("valve"); result.State != TargetSkipped || result.Code != expectedCode {
			t.Errorf("a pending target has the result %+v, expected skipped with %s", result, expectedCode)
		}
		job.Counts.moveTargets(1, TargetRunning, TargetSucceeded)
		job.advance(job.DeadlineAt, areAllOffline)
		if !job.HasEnded() {
			t.Error("the job has not ended with its last command")
		}
	}
}
