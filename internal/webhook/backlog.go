package webhook

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/endpoint"
)

const (
	// maxCountRange is the number of positions that one query counts.
	maxCountRange = 16_384
	// lossReportDuration is how long lastError reports a loss.
	lossReportDuration = 7 * 24 * time.Hour
)

// GetStartPosition implements endpoint.Deliveries.
func (d *Dispatcher) GetStartPosition(ctx context.Context) (int64, error) {
	bounds, err := d.options.EventLog.ReadBounds(ctx)
	return bounds.Head, err
}

// GetStatus implements endpoint.Deliveries. Entries that the worker has not counted yet are counted here, and beyond
// maxCountRange are assumed to match.
func (d *Dispatcher) GetStatus(ctx context.Context, webhook *endpoint.Endpoint) (endpoint.DeliveryStatus, error) {
	checkpoint, err := d.options.Store.ReadCheckpoint(ctx, webhook.ID)
	if err != nil {
		return endpoint.DeliveryStatus{}, err
	}
	checkpoint.adoptWebhook(webhook)
	uncountedCount, err := d.countUnread(ctx, webhook, &checkpoint)
	status := endpoint.DeliveryStatus{Backlog: checkpoint.RetryCount + checkpoint.UnreadCount + uncountedCount}
	var messages []string
	if checkpoint.LastFailure.Message != "" {
		messages = append(messages, checkpoint.LastFailure.Message)
		status.LastErrorAt = checkpoint.LastFailure.At
	}
	if loss := checkpoint.LastLoss; time.Since(loss.At) < lossReportDuration {
		messages = append(messages, loss.Message)
		if loss.At.After(status.LastErrorAt) {
			status.LastErrorAt = loss.At
		}
	}
	status.LastError = strings.Join(messages, "; ")
	return status, err
}

// countUnread advances checkpoint.CountedThrough by one query, and returns the number of positions that follow it.
func (d *Dispatcher) countUnread(
	ctx context.Context, webhook *endpoint.Endpoint, checkpoint *Checkpoint,
) (uncountedCount int64, err error) {
	bounds, err := d.options.EventLog.ReadBounds(ctx)
	if err != nil || bounds.Head <= checkpoint.CountedThrough {
		return 0, err
	}
	after := max(checkpoint.CountedThrough, bounds.Oldest-1)
	through := min(bounds.Head, after+maxCountRange)
	count, err := d.options.Store.CountEvents(ctx, after, through, webhook.Subscribes)
	if err != nil {
		return 0, err
	}
	checkpoint.UnreadCount += count
	checkpoint.CountedThrough = through
	return bounds.Head - through, nil
}

// adoptWebhook applies the start position of webhook, and discards a count that was made with another filter.
func (c *Checkpoint) adoptWebhook(webhook *endpoint.Endpoint) {
	c.Position = max(c.Position, webhook.StartPosition)
	digest := sha256.Sum256(fmt.Appendf(nil, "%q%q", webhook.Events, []string(webhook.Devices)))
	filterHash := hex.EncodeToString(digest[:8])
	if c.FilterHash != filterHash {
		c.FilterHash = filterHash
		c.CountedThrough = c.Position
		c.UnreadCount = 0
	}
}

// advance moves Position forward, past matchCount events that match the filter.
func (c *Checkpoint) advance(position, matchCount int64) {
	c.Position = position
	c.UnreadCount = max(c.UnreadCount-matchCount, 0)
	if position >= c.CountedThrough {
		c.CountedThrough = position
		c.UnreadCount = 0
	}
}

// skipDeleted is advance for deleted entries, which are assumed to have matched as often as the other counted ones.
func (c *Checkpoint) skipDeleted(position int64) {
	matchRatio := float64(c.UnreadCount) / float64(max(c.CountedThrough-c.Position, 1))
	c.advance(position, int64(matchRatio*float64(position-c.Position)))
}
