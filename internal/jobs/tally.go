package jobs

import (
	"cmp"
	"slices"

	"github.com/twoway/twoway/internal/base/apierror"
)

// A Tally counts a job's final stored results as they are committed, so that no reader has to scan them. It is stored
// as JSON, so its tags must not change.
type Tally struct {
	SucceededByStage []int   `json:"succeededByStage,omitzero"`
	Causes           []Cause `json:"causes,omitzero"`
}

// A Cause is a group of failed or skipped targets. Its JSON is both stored and served.
type Cause struct {
	State     TargetState   `json:"state"`
	Code      apierror.Code `json:"code"`
	IsInDoubt bool          `json:"inDoubt"` // the commands may have run without a reply
	Count     int           `json:"count"`
}

// addResults counts count targets that have result, if that is final.
func (t *Tally) addResults(result *Result, count int) {
	switch {
	case count <= 0:
	case result.State == TargetSucceeded:
		for len(t.SucceededByStage) < result.Stage {
			t.SucceededByStage = append(t.SucceededByStage, 0)
		}
		t.SucceededByStage[result.Stage-1] += count
	case result.State == TargetFailed || result.State == TargetSkipped:
		index := slices.IndexFunc(t.Causes, func(cause Cause) bool {
			return cause.State == result.State && cause.Code == result.Code && cause.IsInDoubt == result.isInDoubt()
		})
		if index < 0 {
			index = len(t.Causes)
			t.Causes = append(t.Causes, Cause{State: result.State, Code: result.Code, IsInDoubt: result.isInDoubt()})
		}
		t.Causes[index].Count += count
	}
}

// ListCauses groups the failed and skipped targets, the largest group first.
func (j *Job) ListCauses() []Cause {
	remainder := j.getDefaultResult("")
	remainderCount := *j.Counts.getCounter(remainder.State)
	for _, cause := range j.Tally.Causes {
		if cause.State == remainder.State {
			remainderCount -= cause.Count
		}
	}
	tally := Tally{Causes: slices.Clone(j.Tally.Causes)}
	tally.addResults(&remainder, remainderCount)
	slices.SortStableFunc(tally.Causes, func(a, b Cause) int { return cmp.Compare(b.Count, a.Count) })
	return tally.Causes
}

// CountByStage divides Counts among the stages. Stages fill in order with the targets that succeed or fail, so a
// skipped target is missing from the last stages.
func (j *Job) CountByStage() []Counts {
	stages := make([]Counts, len(j.StageSizes))
	endedCount := j.Counts.Succeeded + j.Counts.Failed
	pendingCount := j.Counts.Pending
	for index, size := range j.StageSizes {
		stage := Counts{Total: size}
		if index < len(j.Tally.SucceededByStage) {
			stage.Succeeded = j.Tally.SucceededByStage[index]
		}
		stage.Failed = min(size, endedCount) - stage.Succeeded
		if index == j.Stage-1 {
			stage.Running = j.Counts.Running
		}
		unstartedCount := size - stage.Succeeded - stage.Failed - stage.Running
		stage.Pending = min(unstartedCount, pendingCount)
		stage.Skipped = unstartedCount - stage.Pending
		endedCount -= stage.Succeeded + stage.Failed
		pendingCount -= stage.Pending
		stages[index] = stage
	}
	return stages
}
