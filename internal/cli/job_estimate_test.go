package cli

import (
	"testing"
	"time"

	"github.com/twoway/twoway/client"
)

func TestTimeEstimatorFollowsRatePausesAndIdleness(t *testing.T) {
	startedAt := time.Now()
	job := &client.Job{StageSizes: []int{40, 60}, DeadlineAt: startedAt.Add(7 * 24 * time.Hour)}
	job.Stages = []client.JobStage{{Count: 40, Pause: client.StagePause(time.Minute)}}
	job.NotBefore = startedAt.Add(10 * time.Second)
	var estimator timeEstimator
	for _, step := range []struct {
		second, stage, succeededCount, runningCount, nextStageSecond int
		state                                                        client.JobState
		expected                                                     string
	}{
		{0, 1, 0, 0, 0, client.JobScheduled, "starts in 10s"},
		{10, 1, 0, 5, 0, client.JobRunning, "deadline in 6d23h"},
		{20, 1, 20, 5, 0, client.JobRunning, "1m40s left"}, // 80 devices at 2 per second, and the pause
		{30, 1, 40, 0, 90, client.JobRunning, "next stage in 1m0s"},
		{90, 2, 40, 5, 0, client.JobRunning, "deadline in 6d23h"},
		{95, 2, 60, 5, 0, client.JobRunning, "10s left"}, // the pause has not lowered the rate
		{100, 2, 80, 0, 0, client.JobRunning, "5s left"},
		{102, 2, 80, 0, 0, client.JobRunning, "deadline in 6d23h"}, // the remaining devices are offline
		{103, 2, 80, 0, 0, client.JobPaused, "paused"},
	} {
		job.State = step.state
		job.Stage = step.stage
		job.Counts = client.JobCounts{
			Total: 100, Succeeded: step.succeededCount, Running: step.runningCount,
			Pending: 100 - step.succeededCount - step.runningCount,
		}
		job.NextStageAt = time.Time{}
		if step.nextStageSecond > 0 {
			job.NextStageAt = startedAt.Add(time.Duration(step.nextStageSecond) * time.Second)
		}
		actual := estimator.describeTimeLeft(job, startedAt.Add(time.Duration(step.second)*time.Second))
		if actual != step.expected {
			t.Errorf("the time left at second %d is %q, expected %q", step.second, actual, step.expected)
		}
	}
}
