package store

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestWALStaysBoundedUnderOverlappingScans(t *testing.T) {
	s := openTestSQLite(t, t.TempDir())
	_, err := s.GetOrCreateSalt(t.Context(), "large")
	must(t, err)
	ctx, stopScans := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stopScans()
	commits := make(chan struct{})
	for range 2 * sqliteReaderCount {
		readers.Go(func() {
			for ctx.Err() == nil {
				// Each commit ends one scan, so the others overlap with the next.
				_ = selectEach(ctx, s.reader, func(*sql.Rows) (int, error) { return 0, nil }, func(int) bool {
					select {
					case <-commits:
					case <-ctx.Done():
					}
					return false
				}, "SELECT name FROM salts")
			}
		})
	}
	const rowBytes = 1 << 20
	for i := range 3 * maxWALBytes / rowBytes {
		must(t, s.write(ctx, func(tx *transaction) error {
			return tx.exec(ctx, "UPDATE salts SET salt = $1", strings.Repeat(string(rune('a'+i%2)), rowBytes))
		}))
		info, err := os.Stat(s.wal.path)
		must(t, err)
		if info.Size() > 2*maxWALBytes {
			t.Fatalf("the WAL has %d bytes after %d commits", info.Size(), i+1)
		}
		commits <- struct{}{}
	}
}

func TestWaitForWriterEndsWithContext(t *testing.T) {
	s := openTestSQLite(t, t.TempDir())
	failIfRun := func(context.Context, *transaction) error {
		t.Error("a write ran after its context had ended")
		return nil
	}
	must(t, s.write(t.Context(), func(*transaction) error {
		for name, write := range map[string]func(context.Context) error{
			"writeBatchedContext": func(ctx context.Context) error { return s.writeBatchedContext(ctx, "", failIfRun) },
			"write": func(ctx context.Context) error {
				return s.write(ctx, func(tx *transaction) error { return failIfRun(ctx, tx) })
			},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			if err := write(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s returned %v", name, err)
			}
			cancel()
		}
		return nil
	}))
}
