package webhook

import (
	"net/http"
	"testing"
	"time"
)

func TestRetryDelayDoublesUpToALimitThatGrowsWithTheRetries(t *testing.T) {
	for _, test := range []struct {
		failureCount, retryCount int64
		expected                 time.Duration
	}{
		{1, 0, time.Second},
		{4, 1, 8 * time.Second},
		{20_000, 1, 15 * time.Second},
		{20_000, 100, 200 * time.Second},
		{20_000, 1_000_000, time.Hour},
	} {
		if actual := computeRetryDelay(test.failureCount, test.retryCount); actual != test.expected {
			t.Errorf("the delay for %+v is %v", test, actual)
		}
	}
}

func TestOpenCircuitAllowsOneProbeAfterEachDelay(t *testing.T) {
	now := time.Now()
	throttle := newThrottle(64)
	for range 100 {
		throttle.recordFailure(http.StatusInternalServerError, true, now)
		throttle.recordFailure(http.StatusUnprocessableEntity, false, now)
	}
	if !throttle.allowsRequest(1, now) {
		t.Fatal("failed retries or rejected events have opened the circuit")
	}
	for range failureThreshold + minWindow {
		throttle.recordFailure(0, false, now)
	}
	for _, seconds := range []int{1, 2, 4, 8, 15, 15} {
		now = now.Add(time.Duration(seconds) * time.Second)
		if throttle.allowsRequest(0, now.Add(-1)) || !throttle.allowsRequest(0, now) || throttle.allowsRequest(1, now) {
			t.Fatalf("expected one probe after %d s", seconds)
		}
		throttle.recordFailure(0, true, now)
	}
	throttle.recordSuccess()
	if !throttle.allowsRequest(minWindow, now) {
		t.Error("a success has not closed the circuit")
	}
}
