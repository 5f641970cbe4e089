package linebuffer

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func measureFlush(b *Buffer, line string) time.Duration {
	start := time.Now()
	_, _ = io.WriteString(b, line)
	done := make(chan struct{})
	b.FlushThen(func() { close(done) })
	<-done
	return time.Since(start)
}

func TestStalledDestinationDelaysOneFlushAndLosesOnlyTheOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writeDuration = MaxFlushWait / 5
		var written strings.Builder
		resumed := make(chan struct{})
		b := New(5, func(lines []byte) error {
			<-resumed
			time.Sleep(writeDuration)
			written.Write(lines)
			return nil
		})
		waits := []time.Duration{measureFlush(b, "a\n"), measureFlush(b, "b\n"), measureFlush(b, "c\n")}
		waits = append(waits, measureFlush(b, "overflow\n"))
		if b.Drain(time.Second) {
			t.Error("Drain returned true for a stalled destination")
		}
		close(resumed)
		if !b.Drain(time.Second) {
			t.Error("Drain returned false after the destination resumed")
		}
		waits = append(waits, measureFlush(b, "d\n"))
		if expected := []time.Duration{MaxFlushWait, 0, 0, 0, writeDuration}; !slices.Equal(waits, expected) {
			t.Errorf("the flushes took %v, expected %v", waits, expected)
		}
		if written.String() != "a\nb\nc\nd\n" || b.LostLineCount() != 1 {
			t.Errorf("wrote %q and lost %d lines, expected a to d and 1", written.String(), b.LostLineCount())
		}
	})
}
