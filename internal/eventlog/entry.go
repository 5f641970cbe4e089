package eventlog

import (
	"strconv"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

// Type is the kind of an entry.
type Type string

// The types.
const (
	TypeCall     Type = "call"
	TypeJob      Type = "job"
	TypePresence Type = "presence"
)

// Entry is one event in the log. Readers share it, and must not change it.
type Entry struct {
	// Position is assigned by the store. Positions start at 1, are consecutive, and become readable in ascending order.
	Position int64
	Type     Type
	Time     time.Time
	Device   string
	Key      string         // the name of the API key whose share of Settings.MaxStored holds the entry, or ""
	Call     *record.Record // set if Type is TypeCall
	Payload  []byte         // JSON; set for every other Type
}

// Size estimates the bytes of memory that the entry uses.
func (e *Entry) Size() int {
	const overheadBytes = 128
	if e.Call != nil {
		return e.Call.Size()
	}
	return overheadBytes + len(e.Device) + len(e.Payload)
}

// ID returns the entry's public identifier.
func (e *Entry) ID() ID { return newID(e.Position, e.Time) }

// An ID is an entry's position, followed by six decimal digits of its time. Another database, or a restored one, uses
// the same positions for other entries, and those digits distinguish them. The zero ID precedes every entry.
type ID int64

// idTagRange is the number of values of the six digits.
const idTagRange = 1_000_000

func newID(position int64, at time.Time) ID {
	return ID(position*idTagRange + int64(at.Nanosecond())/int64(time.Microsecond))
}

// NewDeletedID returns an ID for a position whose entry has been deleted.
func NewDeletedID(position int64) ID { return newID(position, time.Time{}) }

// ParseID parses the result of ID.String. The error names field.
func ParseID(field, text string) (ID, error) {
	number, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, apierror.Invalidf("%s must be the id of an event, which is a decimal number below 2^63", field)
	}
	return ID(number), nil
}

func (id ID) String() string { return strconv.FormatInt(int64(id), 10) }

// Position returns the position of the entry that id names.
func (id ID) Position() int64 { return int64(id) / idTagRange }
