package remote

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestRecheckFollowsOnlyABurst(t *testing.T) {
	const observedTime = 10 * time.Minute
	for _, test := range []struct {
		name               string
		messageCount       int
		interval           time.Duration
		minDelay, maxDelay time.Duration
	}{
		{"a short burst", 1000, time.Millisecond, 3 * time.Second, 5 * time.Second},
		{"a lasting flood", 100_000, time.Millisecond, maxRecheckDelay, maxRecheckDelay + 2*time.Second},
		{"too few messages", burstMessageCount - 1, 0, observedTime, observedTime},
		{"a low rate", 5000, 10 * time.Millisecond, observedTime, observedTime},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), observedTime)
				defer cancel()
				var detector burstDetector
				go func() {
					for range test.messageCount {
						detector.countMessage()
						time.Sleep(test.interval)
					}
				}()
				start := time.Now()
				detector.waitForBurstEnd(ctx, start)
				if delay := time.Since(start); delay < test.minDelay || delay > test.maxDelay {
					t.Errorf("the wait ended after %v, expected %v to %v", delay, test.minDelay, test.maxDelay)
				}
				<-ctx.Done()
			})
		})
	}
}
