package remote

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"time"
)

func TestRequestIsRepeatedOnlyWhileTheBrokerSends(t *testing.T) {
	pingResponse := []byte{0xd0, 0}
	for name, c := range map[string]struct {
		isBrokerSending  bool
		droppedCount     int
		expectedAttempts int
		expectedErr      error
	}{
		"one dropped acknowledgement": {true, 1, 2, nil},
		"no acknowledgement":          {true, 100, maxRequestAttempts, context.DeadlineExceeded},
		"a silent broker":             {false, 100, 1, context.DeadlineExceeded},
	} {
		source := bufio.NewReader(bytes.NewReader(bytes.Repeat(pingResponse, 100)))
		s := &socket{reader: &packetReader{source: source, maxPacket: 1024}, timeout: time.Millisecond}
		attemptCount := 0
		request := func(ctx context.Context, _ string) error {
			attemptCount++
			if c.isBrokerSending {
				if _, err := io.ReadFull(s, make([]byte, len(pingResponse))); err != nil {
					return err
				}
			}
			if attemptCount > c.droppedCount {
				return nil
			}
			<-ctx.Done()
			return ctx.Err()
		}
		err := (&connection{ctx: t.Context(), socket: s}).requestWithRetry(request, unusedTopic)
		if !errors.Is(err, c.expectedErr) || attemptCount != c.expectedAttempts {
			t.Errorf("%s: %v after %d attempts, expected %v after %d",
				name, err, attemptCount, c.expectedErr, c.expectedAttempts)
		}
	}
}
