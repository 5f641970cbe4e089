package history

import (
	"context"
	"time"

	"github.com/twoway/twoway/internal/base/election"
	"github.com/twoway/twoway/internal/registry"
)

// Store is the storage that a Log needs.
type Store interface {
	election.Store

	// WriteHistory stores batch atomically, and returns the number of new rows. A repeat of a batch adds none.
	WriteHistory(ctx context.Context, batch *Batch) (rowCount int, err error)
	// ListHistory returns up to maxCount rows of deviceID, newest first, that precede before and are not older than
	// since. It sets only their Entry and ID.
	ListHistory(ctx context.Context, deviceID string, since time.Time, before Cursor, maxCount int) ([]*Row, error)
	// GetHistorySize returns the bytes that count against Settings.MaxStored.
	GetHistorySize(ctx context.Context) (int64, error)
	// ExpireHistory deletes one page of the rows that are older than before.
	ExpireHistory(ctx context.Context, before time.Time) (rowCount int, err error)
	// EvictHistory deletes one page of the oldest rows of the largest share, if the size is over maxBytes.
	EvictHistory(ctx context.Context, maxBytes int64) (rowCount int, err error)

	// GetDeletionTime returns when a device with deviceID was last deleted, or the zero time.
	GetDeletionTime(ctx context.Context, deviceID string) (time.Time, error)
	// FindLastSeen omits the devices that have never been seen.
	FindLastSeen(ctx context.Context, deviceIDs []string) (map[string]time.Time, error)

	registry.DeviceReader
	// DeviceByLoginName returns the only device that has this user name, or else this client id, or nil.
	DeviceByLoginName(ctx context.Context, username, clientID string) (*registry.Device, error)
}

// Row is an Entry as it is stored.
type Row struct {
	Entry
	DeviceID string
	// Share names the rows that compete with each other for the queue and for Settings.MaxStored.
	Share string
	// ID orders the rows with the same At.
	ID int64
	// IsPresence rows are stored only if they are newer than, and differ in Type from, the device's last such row.
	IsPresence bool
}

// Batch is the content of one transaction.
type Batch struct {
	Rows []*Row
	// LastSeen advances the stored time of each device that has one.
	LastSeen map[string]time.Time
}

// Cursor is the position of a row among those of its device.
type Cursor struct {
	At int64 // Unix microseconds
	ID int64
}
