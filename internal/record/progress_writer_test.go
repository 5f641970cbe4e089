package record

import (
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/pending"
)

func TestProgressWriterCoalescesWritesAndRepeatsAFailedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newProgressWriter()
		var written []int
		for value := range 1000 {
			w.add(progressKey{transactionID: "a"}, 0, func() error {
				written = append(written, value)
				if len(written) == 2 {
					return errors.New("the disk is full")
				}
				return nil
			})
			synctest.Wait()
		}
		synctest.Sleep(time.Minute)
		if expected := []int{0, 999, 999}; !slices.Equal(written, expected) || len(w.entries) != 0 {
			t.Errorf("wrote %v and kept %d entries, expected %v and none", written, len(w.entries), expected)
		}
	})
}

func TestProgressWriterBoundsEachDevicesLateProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1 << 10
		w := newProgressWriter()
		var writeCount atomic.Int64
		write := func() error {
			writeCount.Add(1)
			return nil
		}
		for index := range 1000 {
			w.add(progressKey{Key: pending.Key{Device: "flooding", ID: strconv.Itoa(index)}}, size, write)
		}
		w.add(progressKey{Key: pending.Key{Device: "other", ID: "1"}}, size, write)
		w.add(progressKey{transactionID: "a"}, 0, write)
		synctest.Sleep(time.Minute)
		if expected := int64(maxLateProgressBytesPerDevice/size + 2); writeCount.Load() != expected || w.totalBytes != 0 {
			t.Errorf("%d writes left %d bytes counted, expected %d and 0", writeCount.Load(), w.totalBytes, expected)
		}
	})
}
