package history

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// Type is the kind of event that an Entry describes.
type Type string

// The types.
const (
	TypeConnected    Type = "connected"
	TypeDisconnected Type = "disconnected"
	TypeLoginFailed  Type = "login_failed"
	TypeCall         Type = "call"
	typeOmission     Type = "omission" // only stored; a Page has the sum of these entries
)

// Entry is one event of a device. Its JSON form is also the stored one.
type Entry struct {
	At             time.Time `json:"at,omitzero"`
	Type           Type      `json:"type"`
	Address        string    `json:"address,omitempty"`
	Protocol       string    `json:"protocol,omitempty"`
	Via            string    `json:"via,omitempty"`
	Reason         string    `json:"reason,omitempty"`
	ConnectedSince time.Time `json:"connectedSince,omitzero"`
	*Call
	Omission *Omission `json:"omission,omitzero"`
}

// Call is the result of a call. It has no error detail, which may quote the params or the reply.
type Call struct {
	TransactionID string        `json:"transactionId"`
	Method        string        `json:"method"`
	Direction     string        `json:"direction,omitempty"`
	State         record.State  `json:"state"`
	Delivery      rpc.Delivery  `json:"delivery"`
	Code          apierror.Code `json:"code,omitempty"`
	Key           string        `json:"key,omitempty"`
	Subject       string        `json:"subject,omitempty"`
	Job           string        `json:"job,omitempty"`
	TraceID       string        `json:"traceId,omitempty"`
	CreatedAt     time.Time     `json:"createdAt"`
	OneWay        bool          `json:"oneway,omitzero"`
	Persistent    bool          `json:"persistent,omitzero"`
	Late          bool          `json:"late,omitzero"`
}

// Omission counts the events of a device that got no entry, from Since until its own Entry.At.
type Omission struct {
	Since time.Time `json:"since"`
	Counts
}

// Counts are numbers of events by category.
type Counts struct {
	Calls        int64 `json:"calls"`
	Connections  int64 `json:"connections"` // of the types connected and disconnected
	FailedLogins int64 `json:"failedLogins"`
}

func (c *Counts) add(other Counts) {
	c.Calls += other.Calls
	c.Connections += other.Connections
	c.FailedLogins += other.FailedLogins
}

// getStartTime returns the start of the connection or call that e ends, or else e.At. An entry belongs to the device
// that had its id at that time.
func (e *Entry) getStartTime() time.Time {
	switch {
	case e.Call != nil:
		return e.CreatedAt
	case e.Omission != nil:
		return e.Omission.Since
	case !e.ConnectedSince.IsZero():
		return e.ConnectedSince
	}
	return e.At
}

// normalizeTime truncates t to the store's precision.
func normalizeTime(t time.Time) time.Time { return t.UTC().Truncate(time.Microsecond) }
