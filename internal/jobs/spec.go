package jobs

import (
	"cmp"
	"math"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/plaintext"
	"github.com/twoway/twoway/internal/registry"
)

const (
	defaultDeadline = 24 * time.Hour
	maxNameBytes    = 255
	maxStageCount   = 100
	// minRate keeps the interval between two starts within a day.
	minRate = 1.0 / (24 * 60 * 60)
)

// Spec is what a user asks for. Omitted fields are zero. It is stored as JSON, so its tags must not change. That
// encoding is not the API's: durations are nanoseconds, and Params is base64.
type Spec struct {
	Name    string            `json:"name,omitzero"`
	Labels  map[string]string `json:"labels,omitzero"`
	Devices []string          `json:"devices,omitzero"` // nil in a Job, whose results list its targets
	// MaxDevices rejects a selector that matches more devices.
	MaxDevices int `json:"maxDevices,omitzero"`

	Method   string        `json:"method"`
	Params   []byte        `json:"params,omitzero"` // JSON unless IsBinary
	IsBinary bool          `json:"binary,omitzero"`
	OneWay   bool          `json:"oneway,omitzero"`
	Timeout  time.Duration `json:"timeout,omitzero"` // of each command

	NotBefore time.Time     `json:"notBefore,omitzero"`
	Deadline  time.Duration `json:"deadline,omitzero"` // counted from the later of the job's creation and NotBefore
	Stages    []Stage       `json:"stages,omitzero"`   // without the last stage, which has the remaining devices

	MaxFailures       int     `json:"maxFailures,omitzero"`       // the job stops at this many failures
	MaxFailurePercent float64 `json:"maxFailurePercent,omitzero"` // the same, of the targets of the stages so far
	Concurrency       int     `json:"concurrency,omitzero"`
	Rate              float64 `json:"rate,omitzero"` // starts a second
}

// Stage takes either Count or Percent further devices.
type Stage struct {
	Count    int           `json:"count,omitzero"`
	Percent  float64       `json:"percent,omitzero"` // of all targets, rounded up
	Pause    time.Duration `json:"pause,omitzero"`
	IsManual bool          `json:"manual,omitzero"` // "pause":"manual"
}

// validate checks what depends on neither the settings nor the key, other than the selector.
func (s *Spec) validate() error {
	switch {
	case len(s.Name) > maxNameBytes:
		return apierror.Invalidf("name has %d bytes, which is over the limit of %d", len(s.Name), maxNameBytes)
	case !plaintext.IsValid(s.Name):
		return apierror.Invalidf("name must be UTF-8 without control characters")
	case s.MaxDevices < 0:
		return apierror.Invalidf("maxDevices must be a whole number, 1 or more")
	case s.MaxFailures < 0:
		return apierror.Invalidf("maxFailures must be a whole number, 1 or more")
	case !(s.MaxFailurePercent >= 0 && s.MaxFailurePercent <= 100):
		return apierror.Invalidf("maxFailurePercent must be over 0 and at most 100")
	case s.Concurrency < 0:
		return apierror.Invalidf("concurrency must be a whole number, 1 or more")
	case s.Rate != 0 && (!(s.Rate >= minRate) || math.IsInf(s.Rate, 0)):
		return apierror.Invalidf("rate must be a number of starts a second, and allow at least one a day")
	case s.Timeout < 0 || s.Deadline < 0:
		return apierror.Invalidf("timeout and deadline must be over 0")
	}
	return s.validateStages()
}

func (s *Spec) validateSelector() error {
	switch {
	case (s.Devices != nil) == (s.Labels != nil):
		return apierror.Invalidf(`give either "devices":["lamp-1"] or "labels":{"site":"berlin"}`)
	case s.Devices != nil && len(s.Devices) == 0:
		return apierror.Invalidf("devices is empty; name at least one device")
	case s.Labels != nil && len(s.Labels) == 0:
		return apierror.Invalidf(
			"labels is empty, and a job never goes to all devices by default; name at least one label")
	}
	for index, id := range s.Devices {
		if err := registry.CheckID(id); err != nil {
			return apierror.Invalidf("devices[%d]: %v", index, err)
		}
	}
	return nil
}

func (s *Spec) validateStages() error {
	if len(s.Stages) > maxStageCount {
		return apierror.Invalidf("stages has %d entries, which is over the limit of %d", len(s.Stages), maxStageCount)
	}
	var percentSum float64
	var pauseSum time.Duration
	deadline := s.getDeadline()
	for index, stage := range s.Stages {
		percentSum += stage.Percent
		switch {
		case (stage.Count != 0) == (stage.Percent != 0):
			return apierror.Invalidf(`stages[%d]: give either "count":20 or "percent":10`, index)
		case stage.Count < 0:
			return apierror.Invalidf("stages[%d]: count must be a whole number, 1 or more", index)
		case !(stage.Percent >= 0 && stage.Percent <= 100):
			return apierror.Invalidf("stages[%d]: percent must be over 0 and at most 100", index)
		case percentSum > 100+percentTolerance:
			return apierror.Invalidf("stages[%d]: the percents add up to %g, which is over 100; "+
				"each stage takes that many further devices", index, percentSum)
		case stage.Pause < 0 || (stage.IsManual && stage.Pause != 0):
			return apierror.Invalidf(`stages[%d]: pause must be a duration or "manual"`, index)
		case stage.Pause >= deadline-pauseSum:
			return apierror.Invalidf("stages[%d]: the pauses last until the deadline of %v, "+
				"so the later stages could never start; set a longer deadline", index, deadline)
		}
		pauseSum += stage.Pause
	}
	return nil
}

func (s *Spec) getDeadline() time.Duration { return cmp.Or(s.Deadline, defaultDeadline) }

// percentTolerance absorbs the rounding error of a decimal fraction.
const percentTolerance = 1e-9

// applyPercent returns percent of total, rounded up, and at least 1.
func applyPercent(percent float64, total int) int {
	return max(1, int(math.Ceil(percent*float64(total)/100-percentTolerance)))
}

// getStageSizes divides total targets among the stages, and omits the stages for which none remain.
func (s *Spec) getStageSizes(total int) []int {
	var sizes []int
	remainingCount := total
	for _, stage := range s.Stages {
		size := min(cmp.Or(stage.Count, applyPercent(stage.Percent, total)), remainingCount)
		if size > 0 {
			sizes = append(sizes, size)
		}
		remainingCount -= size
	}
	if remainingCount > 0 {
		sizes = append(sizes, remainingCount)
	}
	return sizes
}

// getFailureBudget returns the number of failures at which a job stops, or 0 if there is none. total is the number
// of targets of its stages so far.
func (s *Spec) getFailureBudget(total int) int {
	if s.MaxFailurePercent == 0 {
		return s.MaxFailures
	}
	budget := applyPercent(s.MaxFailurePercent, total)
	return min(budget, cmp.Or(s.MaxFailures, budget))
}
