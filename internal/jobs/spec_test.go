package jobs

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestStageSizesCoverEveryTargetOnce(t *testing.T) {
	for _, c := range []struct {
		stages   []Stage
		total    int
		expected []int
	}{
		{nil, 7, []int{7}},
		{[]Stage{{Count: 20}, {Percent: 10}}, 1000, []int{20, 100, 880}},
		{[]Stage{{Percent: 1}}, 10, []int{1, 9}},
		{[]Stage{{Percent: 1.1}}, 3000, []int{33, 2967}},
		{[]Stage{{Count: 20}, {Count: 5}}, 3, []int{3}},
		{[]Stage{{Percent: 50}, {Percent: 50}}, 5, []int{3, 2}},
	} {
		spec := Spec{Stages: c.stages}
		if actual := spec.getStageSizes(c.total); !slices.Equal(actual, c.expected) {
			t.Errorf("%v divides %d targets into %v, expected %v", c.stages, c.total, actual, c.expected)
		}
	}
}

func TestInvalidSpecNamesItsField(t *testing.T) {
	for expected, spec := range map[string]Spec{
		"name":                    {Name: "a\nb"},
		"maxFailurePercent":       {MaxFailurePercent: math.NaN()},
		"rate":                    {Rate: 1e-9},
		"stages[0]: give either":  {Stages: []Stage{{Count: 1, Percent: 1}}},
		"stages[1]: the percents": {Stages: []Stage{{Percent: 60}, {Percent: 60}}},
		"stages[1]: the pauses":   {Stages: []Stage{{Count: 1, Pause: time.Hour}, {Count: 1, Pause: math.MaxInt64}}},
	} {
		if err := spec.validate(); err == nil || !strings.HasPrefix(err.Error(), expected) {
			t.Errorf("the error is %v, expected one that starts with %q", err, expected)
		}
	}
}
