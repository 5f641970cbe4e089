package outbox

import (
	"testing"
	"time"
)

func TestResendDelayDoublesUpToOneHour(t *testing.T) {
	for _, test := range []struct {
		initialDelay time.Duration
		attemptCount int
		expected     time.Duration
	}{
		{5 * time.Second, 1, 5 * time.Second},
		{5 * time.Second, 4, 40 * time.Second},
		{5 * time.Second, 100, time.Hour},
		{2 * time.Hour, 3, 2 * time.Hour},
		{0, 3, 0},
	} {
		if actual := computeResendDelay(test.initialDelay, test.attemptCount); actual != test.expected {
			t.Errorf("%+v: the delay is %v", test, actual)
		}
	}
}
