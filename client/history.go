package client

import (
	"context"
	"iter"
	"time"
)

// HistoryType is the kind of event that a HistoryEntry describes.
type HistoryType string

// The types of entry.
const (
	HistoryConnected    HistoryType = "connected"
	HistoryDisconnected HistoryType = "disconnected"
	HistoryLoginFailed  HistoryType = "login_failed"
	HistoryCall         HistoryType = "call"
)

// HistoryEntry is one event of a device.
type HistoryEntry struct {
	At   time.Time   `json:"at"`
	Type HistoryType `json:"type"`

	// Of a connection or a failed login.
	Address        string    `json:"address,omitzero"`
	Protocol       string    `json:"protocol,omitzero"`
	Via            string    `json:"via,omitzero"` // the gateway device or bridge
	Reason         string    `json:"reason,omitzero"`
	ConnectedSince time.Time `json:"connectedSince,omitzero"`

	// Of a call, as in its Record. At is its end.
	TransactionID string    `json:"transactionId,omitzero"`
	Method        string    `json:"method,omitzero"`
	Direction     string    `json:"direction,omitzero"`
	State         State     `json:"state,omitzero"`
	Delivery      Delivery  `json:"delivery,omitzero"`
	Code          Code      `json:"code,omitzero"`
	Key           string    `json:"key,omitzero"`
	Subject       string    `json:"subject,omitzero"`
	Job           string    `json:"job,omitzero"`
	TraceID       string    `json:"traceId,omitzero"`
	CreatedAt     time.Time `json:"createdAt,omitzero"`
	OneWay        bool      `json:"oneway,omitzero"`
	Persistent    bool      `json:"persistent,omitzero"`
	Late          bool      `json:"late,omitzero"`
}

// OmittedCounts are the numbers of events that a rate limit has kept out of a history.
type OmittedCounts struct {
	Calls        int64 `json:"calls"`
	Connections  int64 `json:"connections"` // connects and disconnects
	FailedLogins int64 `json:"failedLogins"`
}

// HistoryPage is a part of a device's history, newest first. Any page may be short or empty.
type HistoryPage struct {
	Entries []*HistoryEntry `json:"entries"`
	Omitted OmittedCounts   `json:"omitted"` // in the time that the page covers
}

// HistoryFilter selects entries. The zero value selects all.
type HistoryFilter struct {
	Since, Until time.Time // Until is exclusive
	PageSize     int       // 100 if zero
}

// DeviceHistory lists the pages of a device's history, newest first. The iteration ends after yielding an error.
func (c *Client) DeviceHistory(ctx context.Context, id string, filter HistoryFilter) iter.Seq2[*HistoryPage, error] {
	return func(yield func(*HistoryPage, error) bool) {
		query := buildQuery(map[string]string{
			"since": formatTimestamp(filter.Since), "until": formatTimestamp(filter.Until),
		})
		setIntParam(query, "limit", filter.PageSize)
		for {
			response, err := doJSON[struct {
				HistoryPage
				Next string `json:"next"`
			}](ctx, c, newGetRequest(buildPath("devices", id)+"/history", query))
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(&response.HistoryPage, nil) || response.Next == "" {
				return
			}
			query.Set("after", response.Next)
		}
	}
}
