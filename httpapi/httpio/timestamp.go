package httpio

import (
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/jsondecode"
)

var errNotTimestamp = errors.New(`must be an RFC 3339 time, such as "2027-03-01T06:00:00Z"`)

// minTimestamp is the earliest time that the store can distinguish from an absent one.
var minTimestamp = time.UnixMicro(1)

// ParseTimestamp reads an RFC 3339 time. It returns minTimestamp for any earlier one.
func ParseTimestamp(text string) (time.Time, error) {
	timestamp, err := time.Parse(time.RFC3339, text)
	switch {
	case err != nil:
		return time.Time{}, errNotTimestamp
	case timestamp.Before(minTimestamp):
		return minTimestamp, nil
	}
	return timestamp, nil
}

// DecodeNotBefore reads an RFC 3339 time, and rounds it up to the store's precision.
func DecodeNotBefore(value jsondecode.Value) (time.Time, error) {
	text, err := value.AsString()
	if err != nil {
		return time.Time{}, errNotTimestamp
	}
	timestamp, err := ParseTimestamp(text)
	if err != nil {
		return time.Time{}, err
	}
	return normalizeTime(timestamp.Add(time.Microsecond - 1)), nil
}
