package webhook

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/election"
)

// Checkpoint is the stored progress of one webhook. Its zero value is that of a new webhook.
type Checkpoint struct {
	// Position is a cursor in the event log. Each event up to it has been delivered or lost, or has a Retry.
	Position   int64 `json:"position"`
	RetryCount int64 `json:"retryCount"`

	// UnreadCount is the number of events after Position and up to CountedThrough that match the filter with FilterHash.
	UnreadCount    int64  `json:"unreadCount"`
	CountedThrough int64  `json:"countedThrough"`
	FilterHash     string `json:"filterHash"`

	LastFailure Incident `json:"lastFailure,omitzero"` // cleared once no event awaits a retry
	LastLoss    Incident `json:"lastLoss,omitzero"`
}

// Incident is the time and description of a failure.
type Incident struct {
	At      time.Time `json:"at"`
	Message string    `json:"message"`
}

// Retry is an event whose attempt has failed, or was in flight at a checkpoint.
type Retry struct {
	Position      int64
	FailureCount  int64
	FirstFailedAt time.Time // zero if FailureCount is
	DueAt         time.Time
}

// RetryChanges maps a position to the Retry to save, or to nil in order to delete it.
type RetryChanges map[int64]*Retry

// Claim identifies one worker of a webhook.
type Claim struct{ WebhookID, FencingToken string }

// Store is the storage that a Dispatcher needs.
type Store interface {
	election.Store
	// ClaimCheckpoint returns the checkpoint, and invalidates every earlier claim.
	ClaimCheckpoint(ctx context.Context, claim Claim) (Checkpoint, error)
	ReadCheckpoint(ctx context.Context, webhookID string) (Checkpoint, error)
	// SaveCheckpoint is atomic. It stores nothing, and reports false, after a later claim or the webhook's deletion.
	SaveCheckpoint(ctx context.Context, claim Claim, checkpoint Checkpoint, changes RetryChanges) (bool, error)
	// ListRetries returns the first retries in order of DueAt.
	ListRetries(ctx context.Context, webhookID string, maxCount int) ([]Retry, error)
	// ExpediteRetries makes at most maxCount future retries due now.
	ExpediteRetries(ctx context.Context, webhookID string, maxCount int) error
	// CountEvents counts the matching entries of the event log in a range of positions.
	CountEvents(ctx context.Context, after, through int64, matches func(eventType, device string) bool) (int64, error)
}
