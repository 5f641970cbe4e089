package wire

import (
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// Record is a record.Record.
type Record struct {
	ID            string          `cbor:"1,keyasint,omitzero"`
	Device        string          `cbor:"2,keyasint,omitzero"`
	Method        string          `cbor:"3,keyasint,omitzero"`
	KeyName       string          `cbor:"4,keyasint,omitzero"`
	OneWay        bool            `cbor:"5,keyasint,omitzero"`
	BestEffort    bool            `cbor:"6,keyasint,omitzero"`
	IsRedacted    bool            `cbor:"7,keyasint,omitzero"`
	State         string          `cbor:"8,keyasint,omitzero"`
	Delivery      string          `cbor:"9,keyasint,omitzero"`
	Reply         Reply           `cbor:"10,keyasint,omitzero"`
	IsLate        bool            `cbor:"11,keyasint,omitzero"`
	CorrelationID string          `cbor:"12,keyasint,omitzero"`
	CreatedAt     time.Time       `cbor:"13,keyasint,omitzero"`
	SentAt        time.Time       `cbor:"14,keyasint,omitzero"`
	EndedAt       time.Time       `cbor:"15,keyasint,omitzero"`
	Persisted     *PersistedState `cbor:"16,keyasint,omitzero"`
	Progress      *Progress       `cbor:"20,keyasint,omitzero"`
	IsInbound     bool            `cbor:"23,keyasint,omitzero"`
}

// PersistedState is a record.PersistedState.
type PersistedState struct {
	Options      DeliveryOptions `cbor:"1,keyasint,omitzero"`
	Fingerprint  string          `cbor:"2,keyasint,omitzero"`
	Params       []byte          `cbor:"3,keyasint,omitzero"`
	Weight       int             `cbor:"4,keyasint,omitzero"`
	Attempts     int             `cbor:"5,keyasint,omitzero"`
	KeyID        string          `cbor:"6,keyasint,omitzero"`
	CancelReason string          `cbor:"7,keyasint,omitzero"`
	SenderNode   string          `cbor:"8,keyasint,omitzero"`
	IsHidden     bool            `cbor:"9,keyasint,omitzero"`
	DueAt        time.Time       `cbor:"10,keyasint,omitzero"`
	SuccessorID  string          `cbor:"11,keyasint,omitzero"`

	HasBinaryParams bool   `cbor:"15,keyasint,omitzero"`
	Trace           *Trace `cbor:"22,keyasint,omitzero"`
	Subject         string `cbor:"40,keyasint,omitzero"`
}

// FromRecord converts r, which may be nil.
func FromRecord(r *record.Record) *Record {
	if r == nil {
		return nil
	}
	converted := &Record{
		ID: r.ID, Device: r.Device, Method: r.Method, KeyName: r.Key,
		OneWay: r.OneWay, BestEffort: r.BestEffort, IsRedacted: r.IsRedacted, IsInbound: r.IsInbound,
		State: string(r.State), Delivery: string(r.Delivery), Reply: FromReply(r.Reply),
		Progress: fromProgress(r.Progress),
		IsLate:   r.Late, CorrelationID: r.CorrelationID, CreatedAt: r.CreatedAt, SentAt: r.SentAt, EndedAt: r.EndedAt,
	}
	if p := r.PersistedState; p != nil {
		converted.Persisted = &PersistedState{
			Options: fromDeliveryOptions(&p.DeliveryOptions), Fingerprint: p.Fingerprint, Params: p.Params,
			Weight: p.Weight, Attempts: p.Attempts, KeyID: p.KeyID, CancelReason: p.CancelReason,
			SenderNode: p.SenderNode, SuccessorID: p.SuccessorID, IsHidden: p.Hidden, DueAt: p.DueAt,
			HasBinaryParams: p.HasBinaryParams, Trace: fromTrace(p.Trace), Subject: p.Subject,
		}
	}
	return converted
}

// ToRecord is the inverse of FromRecord.
func ToRecord(r *Record) *record.Record {
	if r == nil {
		return nil
	}
	converted := &record.Record{
		ID: r.ID, Device: r.Device, Method: r.Method, Key: r.KeyName,
		OneWay: r.OneWay, BestEffort: r.BestEffort, IsRedacted: r.IsRedacted, IsInbound: r.IsInbound,
		State: record.State(r.State), Delivery: rpc.Delivery(r.Delivery), Reply: ToReply(r.Reply),
		Progress: toProgress(r.Progress),
		Late:     r.IsLate, CorrelationID: r.CorrelationID, CreatedAt: r.CreatedAt, SentAt: r.SentAt, EndedAt: r.EndedAt,
	}
	if p := r.Persisted; p != nil {
		converted.PersistedState = &record.PersistedState{
			DeliveryOptions: toDeliveryOptions(&p.Options), Fingerprint: p.Fingerprint, Params: p.Params,
			Weight: p.Weight, Attempts: p.Attempts, KeyID: p.KeyID, CancelReason: p.CancelReason,
			SenderNode: p.SenderNode, SuccessorID: p.SuccessorID, Hidden: p.IsHidden, DueAt: p.DueAt,
			HasBinaryParams: p.HasBinaryParams, Trace: toTrace(p.Trace), Subject: p.Subject,
		}
	}
	return converted
}

// RecordQuery requests up to Limit records that match a record.Query and are visible to Key.
type RecordQuery struct {
	Device         string    `cbor:"1,keyasint,omitzero"`
	State          string    `cbor:"2,keyasint,omitzero"`
	AfterTime      int64     `cbor:"3,keyasint,omitzero"` // Unix microseconds
	AfterID        string    `cbor:"4,keyasint,omitzero"`
	Limit          int       `cbor:"5,keyasint,omitzero"`
	Key            *Key      `cbor:"6,keyasint,omitzero"`
	Method         string    `cbor:"7,keyasint,omitzero"`
	Persistent     *bool     `cbor:"8,keyasint,omitzero"`
	IdempotencyKey string    `cbor:"9,keyasint,omitzero"`
	Job            string    `cbor:"10,keyasint,omitzero"`
	Since          time.Time `cbor:"11,keyasint,omitzero"`
	Until          time.Time `cbor:"12,keyasint,omitzero"`
	EndedAfter     time.Time `cbor:"13,keyasint,omitzero"`
	EndedUntil     time.Time `cbor:"14,keyasint,omitzero"`
	IsInbound      *bool     `cbor:"15,keyasint,omitzero"`
	EndedBefore    time.Time `cbor:"16,keyasint,omitzero"`
}

// FromQuery converts the arguments of record.Peers.ListLocal.
func FromQuery(q record.Query, limit int, key *auth.Key) RecordQuery {
	return RecordQuery{
		Device: q.Device, Method: q.Method, State: string(q.State), Persistent: q.Persistent,
		IdempotencyKey: q.IdempotencyKey, Job: q.Job, IsInbound: q.IsInbound,
		Since: q.Since, Until: q.Until, EndedAfter: q.EndedAfter, EndedUntil: q.EndedUntil, EndedBefore: q.EndedBefore,
		AfterTime: q.After.At, AfterID: q.After.ID, Limit: limit, Key: fromKey(key),
	}
}

// ToQuery is the inverse of FromQuery.
func ToQuery(q RecordQuery) (query record.Query, limit int, key *auth.Key) {
	query = record.Query{
		Device: q.Device, Method: q.Method, State: record.State(q.State), Persistent: q.Persistent,
		IdempotencyKey: q.IdempotencyKey, Job: q.Job, IsInbound: q.IsInbound,
		Since: q.Since, Until: q.Until, EndedAfter: q.EndedAfter, EndedUntil: q.EndedUntil, EndedBefore: q.EndedBefore,
		After: record.Cursor{At: q.AfterTime, ID: q.AfterID},
	}
	return query, q.Limit, toKey(q.Key)
}

// RecordList is the response to a RecordQuery.
type RecordList struct {
	Records []*Record `cbor:"1,keyasint,omitzero"`
	Error   *Error    `cbor:"2,keyasint,omitzero"`
}

// Key is an auth.Key without the hash of its secret.
type Key struct {
	Name        string   `cbor:"1,keyasint,omitzero"`
	Role        string   `cbor:"2,keyasint,omitzero"`
	Devices     []string `cbor:"3,keyasint,omitzero"`
	Methods     []string `cbor:"4,keyasint,omitzero"`
	Rate        float64  `cbor:"5,keyasint,omitzero"`
	MaxInFlight int      `cbor:"6,keyasint,omitzero"`

	Labels map[string]string `cbor:"7,keyasint,omitzero"`
}

func fromKey(k *auth.Key) *Key {
	if k == nil {
		return nil
	}
	return &Key{
		Name: k.Name, Role: string(k.Role), Devices: k.Devices, Methods: k.Methods,
		Rate: k.Rate, MaxInFlight: k.MaxInFlight, Labels: k.Labels,
	}
}

func toKey(k *Key) *auth.Key {
	if k == nil {
		return nil
	}
	return &auth.Key{
		Name: k.Name, Role: auth.Role(k.Role), Devices: k.Devices, Methods: k.Methods,
		Rate: k.Rate, MaxInFlight: k.MaxInFlight, Labels: k.Labels,
	}
}
