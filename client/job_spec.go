package client

import (
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"time"
)

// JobSpec describes a job: one command for many devices. A zero field selects the gateway's default.
type JobSpec struct {
	Name string `json:"name,omitzero"`

	// Set one of these. The gateway resolves them once, within the API key's scope.
	Labels  map[string]string `json:"labels,omitzero"`
	Devices []string          `json:"devices,omitzero"` // nil in a Job, whose results list its devices
	// MaxDevices rejects the job if it would have more devices, such as more than a dry run has shown.
	MaxDevices int `json:"maxDevices,omitzero"`

	Method       string          `json:"method"`
	Params       json.RawMessage `json:"params,omitzero"`       // the devices get it byte for byte
	BinaryParams []byte          `json:"paramsBase64,omitzero"` // replaces Params, unless it is nil
	OneWay       bool            `json:"oneway,omitzero"`
	Timeout      Duration        `json:"timeout,omitzero"` // of each command

	NotBefore time.Time  `json:"notBefore,omitzero"`
	Deadline  Duration   `json:"deadline,omitzero"` // after it, the remaining devices are skipped; 24 h by default
	Stages    []JobStage `json:"stages,omitzero"`   // the remaining devices form a last stage

	MaxFailures       int     `json:"maxFailures,omitzero"`       // the job stops at this many failures
	MaxFailurePercent float64 `json:"maxFailurePercent,omitzero"` // of the devices of the stages so far
	Concurrency       int     `json:"concurrency,omitzero"`
	Rate              float64 `json:"rate,omitzero"` // starts per second
}

// JobStage takes either Count or Percent further devices, online ones first.
type JobStage struct {
	Count   int        `json:"count,omitzero"`
	Percent float64    `json:"percent,omitzero"` // of all the job's devices, rounded up
	Pause   StagePause `json:"pause,omitzero"`
}

// StagePause is the time between the end of a stage and the start of the next, or ManualPause.
type StagePause time.Duration

// ManualPause waits for [Client.ResumeJob].
const ManualPause StagePause = -1

func (p StagePause) String() string {
	if p == ManualPause {
		return "manual"
	}
	return time.Duration(p).String()
}

// MarshalText implements encoding.TextMarshaler.
func (p StagePause) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *StagePause) UnmarshalText(text []byte) error {
	if string(text) == ManualPause.String() {
		*p = ManualPause
		return nil
	}
	return (*Duration)(p).UnmarshalText(text)
}

// encode returns the body of POST /jobs.
func (s JobSpec) encode() ([]byte, error) {
	params := s.Params
	s.Params = nil
	body, err := jsonv2.Marshal(s) // unlike json.Marshal, it rejects invalid UTF-8
	if err != nil {
		return nil, newInvalidRequestError("the job cannot be encoded: %v", err)
	}
	return appendRawMember(body, "params", params)
}
