package jobs

import (
	"slices"
	"testing"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// newTalliedJob returns a job in the second of three stages, with one deleted device and one running command.
func newTalliedJob() *StoredJob {
	job := newTestJob(Spec{Stages: []Stage{{Count: 2}, {Count: 4}}}, 10)
	for _, result := range []Result{
		{State: TargetSucceeded, Delivery: rpc.Acknowledged, Stage: 1},
		{State: TargetFailed, Delivery: rpc.Acknowledged, Code: apierror.DeviceError, Stage: 1},
		{State: TargetSkipped, Delivery: rpc.NotSent, Code: apierror.UnknownDevice},
		{State: TargetFailed, Delivery: rpc.Sent, Code: apierror.Timeout, Stage: 2},
		{State: TargetFailed, Delivery: rpc.Acknowledged, Code: apierror.Timeout, Stage: 2},
		{State: TargetRunning, Delivery: rpc.NotSent, Stage: 2},
	} {
		job.Counts.moveTargets(1, TargetPending, result.State)
		job.Tally.addResults(&result, 1)
	}
	job.advance(job.CreatedAt, false)
	return job
}

func TestTallyCoversEveryTarget(t *testing.T) {
	firstStage := Counts{Total: 2, Succeeded: 1, Failed: 1}
	storedCauses := []Cause{
		{TargetFailed, apierror.Timeout, true, 2},
		{TargetFailed, apierror.DeviceError, false, 1},
		{TargetSkipped, apierror.UnknownDevice, false, 1},
	}
	for name, test := range map[string]struct {
		change        func(*StoredJob)
		laterStages   []Counts
		furtherCauses []Cause
	}{
		"running": {
			func(*StoredJob) {},
			[]Counts{{Total: 4, Failed: 2, Running: 1, Pending: 1}, {Total: 4, Pending: 3, Skipped: 1}}, nil,
		},
		"cancelled": {
			func(job *StoredJob) { job.stop(Cancelled, apierror.Cancelled, "") },
			[]Counts{{Total: 4, Failed: 2, Running: 1, Skipped: 1}, {Total: 4, Skipped: 4}},
			[]Cause{{TargetSkipped, apierror.Cancelled, false, 4}},
		},
		"restored": {
			func(job *StoredJob) { job.FailInCopy("", job.CreatedAt) },
			[]Counts{{Total: 4, Failed: 4}, {Total: 4, Failed: 3, Skipped: 1}},
			[]Cause{{TargetFailed, apierror.Unavailable, true, 5}},
		},
	} {
		job := newTalliedJob()
		test.change(job)
		expectedStages := append([]Counts{firstStage}, test.laterStages...)
		if actual := job.CountByStage(); !slices.Equal(actual, expectedStages) {
			t.Errorf("%s: the stages are %+v, expected %+v", name, actual, expectedStages)
		}
		expectedCauses := slices.Concat(test.furtherCauses, storedCauses)
		if actual := job.ListCauses(); !slices.Equal(actual, expectedCauses) {
			t.Errorf("%s: the causes are %+v, expected %+v", name, actual, expectedCauses)
		}
	}
}
