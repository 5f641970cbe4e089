package history

import (
	"context"
	"math"
	"time"
)

// failedLoginScanSize is how many of a device's newest rows FindLastFailedLogin reads.
const failedLoginScanSize = 32

// FailedLogin is a rejected login, as a device's diagnosis shows it.
type FailedLogin struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

// FindLastFailedLogin returns the newest failed login among the device's newest rows, or nil if there is none or the
// device has connected since. It does not wait for unwritten events.
func (l *Log) FindLastFailedLogin(ctx context.Context, deviceID string) (*FailedLogin, error) {
	since := time.Now().Add(-l.options.Keep)
	rows, err := l.options.Store.ListHistory(ctx, deviceID, since, Cursor{At: math.MaxInt64}, failedLoginScanSize)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		if row.Type == TypeConnected {
			break
		}
		if row.Type != TypeLoginFailed {
			continue
		}
		deletedAt, err := l.options.Store.GetDeletionTime(ctx, deviceID)
		if err != nil || !row.At.After(deletedAt) {
			return nil, err
		}
		return &FailedLogin{At: row.At, Reason: row.Reason}, nil
	}
	return nil, nil
}
