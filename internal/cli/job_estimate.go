package cli

import (
	"fmt"
	"time"

	"github.com/twoway/twoway/client"
)

const (
	// rateWindow is the period over which a job's rate is measured.
	rateWindow = 30 * time.Second
	// A job that has been idle for the usual time of this many commands waits for offline devices.
	maxMissedCount = 3
)

// A timeEstimator predicts the end of a job from its recent rate.
type timeEstimator struct {
	samples     []progressSample // oldest first, since the job last waited
	activeAt    time.Time        // when a command was last seen to run or end
	hasEstimate bool             // the last description was a prediction
}

type progressSample struct {
	at         time.Time
	endedCount int
}

func countEndedTargets(counts client.JobCounts) int {
	return counts.Succeeded + counts.Failed + counts.Skipped
}

// describeTimeLeft records job as a sample, and returns the time until its next milestone, such as "3m20s left".
func (e *timeEstimator) describeTimeLeft(job *client.Job, now time.Time) string {
	e.hasEstimate = false
	if job.State != client.JobRunning || !job.NextStageAt.IsZero() {
		e.samples = nil
	}
	switch {
	case job.State == client.JobScheduled:
		return "starts in " + formatTimeLeft(job.NotBefore.Sub(now))
	case job.State != client.JobRunning:
		return string(job.State)
	case !job.NextStageAt.IsZero():
		return "next stage in " + formatTimeLeft(job.NextStageAt.Sub(now))
	}
	rate := e.measureRate(job.Counts, now)
	untilDeadline := job.DeadlineAt.Sub(now)
	// A rate of 0 gives infinity, which is after any deadline.
	seconds := float64(job.Counts.Pending+job.Counts.Running)/rate + sumRemainingPauses(job).Seconds()
	e.hasEstimate = seconds < untilDeadline.Seconds()
	if e.hasEstimate {
		return formatTimeLeft(time.Duration(seconds*float64(time.Second))) + " left"
	}
	return "deadline in " + formatTimeLeft(untilDeadline)
}

// measureRate returns the number of targets that have ended per second within rateWindow, or 0 for an idle job.
func (e *timeEstimator) measureRate(counts client.JobCounts, now time.Time) float64 {
	endedCount := countEndedTargets(counts)
	if counts.Running > 0 || len(e.samples) == 0 || endedCount != e.samples[len(e.samples)-1].endedCount {
		e.activeAt = now
	}
	e.samples = append(e.samples, progressSample{now, endedCount})
	for now.Sub(e.samples[0].at) > rateWindow {
		e.samples = e.samples[1:]
	}
	oldest := e.samples[0]
	if endedCount == oldest.endedCount {
		return 0
	}
	rate := float64(endedCount-oldest.endedCount) / now.Sub(oldest.at).Seconds()
	if rate*now.Sub(e.activeAt).Seconds() > maxMissedCount {
		return 0
	}
	return rate
}

// sumRemainingPauses omits manual pauses, whose length is unknown.
func sumRemainingPauses(job *client.Job) (sum time.Duration) {
	for index, stage := range job.Stages {
		if number := index + 1; number >= job.Stage && number < len(job.StageSizes) && stage.Pause > 0 {
			sum += time.Duration(stage.Pause)
		}
	}
	return sum
}

// formatTimeLeft rounds remaining up to a second, and shows its two largest units.
func formatTimeLeft(remaining time.Duration) string {
	const day = 24 * time.Hour
	remaining = max(0, remaining+time.Second-1).Truncate(time.Second)
	switch {
	case remaining >= day:
		return fmt.Sprintf("%dd%dh", remaining/day, remaining%day/time.Hour)
	case remaining >= time.Hour:
		return fmt.Sprintf("%dh%dm", remaining/time.Hour, remaining%time.Hour/time.Minute)
	}
	return remaining.String()
}
