// Package timeutil has the time functions that the standard library lacks.
package timeutil

import (
	"context"
	"time"
)

// Sleep waits for duration. It reports false if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
