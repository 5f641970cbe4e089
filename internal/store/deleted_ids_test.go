package store

import (
	"fmt"
	"testing"
	"time"
)

func TestDeletedIDsBeyondTheLimitMoveToTheFilter(t *testing.T) {
	runOnEachDatabase(t, func(t *testing.T, s *Store) {
		const deletedCount, maxCount = 50, 3
		ctx := t.Context()
		s.SetMaxDeletedIDs(maxCount)
		startedAt := time.Now().Truncate(time.Microsecond)
		for number := range deletedCount {
			must(t, s.write(ctx, func(tx *transaction) error {
				return s.recordDeletedID(ctx, tx, fmt.Sprint("lock-", number%(deletedCount-1))) // the last is a repeat
			}))
		}
		rowCount, err := selectOne(ctx, s.reader, scanOne[int], "SELECT count(*) FROM deleted_devices")
		must(t, err)
		if rowCount != maxCount {
			t.Errorf("deleted_devices has %d rows, expected %d", rowCount, maxCount)
		}
		for number := range 2 * deletedCount {
			id := fmt.Sprint("lock-", number)
			usage, err := s.GetIDUsage(ctx, id, "")
			must(t, err)
			deletedAt, err := s.GetDeletionTime(ctx, id)
			must(t, err)
			if expected := number < deletedCount-1; usage.IsDeleted != expected || deletedAt.Before(startedAt) == expected {
				t.Errorf("%s has IsDeleted %t and the time %v", id, usage.IsDeleted, deletedAt)
			}
		}
	})
}

func TestDeletedIDFilterRarelyReportsAnUnusedID(t *testing.T) {
	t.Parallel()
	// Folding the blocks gives the density of 4 million ids with fewer hashes.
	const blockCount, probeCount, maxFalseCount = 1 << 14, 200_000, 20
	var blocks [blockCount]int64
	for number := range blockCount {
		block, bits := computeFilterEntry(fmt.Sprint("deleted-", number))
		blocks[block%blockCount] |= bits
	}
	falseCount := 0
	for number := range probeCount {
		if block, bits := computeFilterEntry(fmt.Sprint("unused-", number)); blocks[block%blockCount]&bits == bits {
			falseCount++
		}
	}
	if falseCount > maxFalseCount {
		t.Errorf("%d of %d unused ids count as deleted, expected at most %d", falseCount, probeCount, maxFalseCount)
	}
}
