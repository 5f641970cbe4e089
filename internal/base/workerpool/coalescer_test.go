package workerpool

import (
	"testing"
	"testing/synctest"
)

func TestTriggersDuringAFlushShareTheNextOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		flushCount := 0
		release := make(chan struct{})
		coalescer := NewCoalescer(func() {
			<-release
			flushCount++
		})
		<-coalescer.Idle()
		coalescer.Trigger()
		synctest.Wait()
		for range 10 {
			coalescer.Trigger()
		}
		close(release)
		<-coalescer.Idle()
		if flushCount != 2 {
			t.Errorf("flush ran %d times, expected 2", flushCount)
		}
	})
}
