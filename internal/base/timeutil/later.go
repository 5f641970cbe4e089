package timeutil

import "time"

// SelectLater returns the later of a and b.
func SelectLater(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
