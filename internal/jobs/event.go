package jobs

import (
	"encoding/json/v2"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/eventlog"
)

// event is the data of a job event.
type event struct {
	ID      string `json:"id"`
	Name    string `json:"name,omitzero"`
	Key     string `json:"key"`
	Subject string `json:"subject,omitzero"`
	auth.JobScope
	Schedule  string    `json:"schedule,omitzero"`
	State     State     `json:"state"`
	Reason    string    `json:"reason,omitzero"`
	Stage     int       `json:"stage"`
	Counts    Counts    `json:"counts"`
	At        time.Time `json:"at"`
	CreatedAt time.Time `json:"createdAt"`
	EndedAt   time.Time `json:"endedAt,omitzero"`
}

// HasTransitioned reports whether j differs from before by its state, its stage or its end, each of which is an event.
func (j *StoredJob) HasTransitioned(before *StoredJob) bool {
	return j.State != before.State || j.Stage != before.Stage || j.HasEnded() != before.HasEnded()
}

// NewEvent returns the entry of the event log for the job's current state.
func (j *StoredJob) NewEvent() (*eventlog.Entry, error) {
	now := getTime()
	payload, err := json.Marshal(event{
		ID: j.ID, Name: j.Spec.Name, Key: j.Key, Subject: j.Subject, JobScope: j.getScope(), Schedule: j.Schedule,
		State: j.State, Reason: j.Reason, Stage: j.Stage, Counts: j.Counts,
		At: now, CreatedAt: j.CreatedAt.UTC(), EndedAt: j.EndedAt.UTC(),
	})
	return &eventlog.Entry{Type: eventlog.TypeJob, Time: now, Key: j.Key, Payload: payload}, err
}
