package store

import (
	"context"
	"time"
)

// The most rows that one transaction deletes.
const (
	resultsPerDeletion  = 2048
	jobPagesPerDeletion = 64
)

// PruneJobs implements jobs.Store.
func (s *Store) PruneJobs(ctx context.Context, endedBefore time.Time, maxWeight int) error {
	const query = `SELECT id FROM (
			SELECT id, state, ended_at,
				sum(weight) OVER (PARTITION BY key_id ORDER BY ended_at = 0 DESC, ended_at DESC) AS retained_weight
			FROM jobs
		) weighted
		WHERE ended_at > 0 AND CASE WHEN state = '' THEN ended_at < $1
			ELSE ended_at < $2 OR retained_weight > CAST($3 AS BIGINT) END`
	ids, err := selectAll(ctx, s.reader, scanOne[string], query,
		toUnixMicro(time.Now()), toUnixMicro(endedBefore), maxWeight)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = s.deleteJob(ctx, ids[i], "ended_at > 0")
	}
	return err
}

// DiscardJobDraft implements jobs.Store.
func (s *Store) DiscardJobDraft(ctx context.Context, id string) error {
	return s.deleteJob(ctx, id, "state = ''")
}

// deleteJob hides the job id, if its row meets condition, and then deletes it in small transactions.
func (s *Store) deleteJob(ctx context.Context, id, condition string) error {
	execStatement := func(statement string, args ...any) (rowCount int64, err error) {
		err = s.writeJob(ctx, id, func(ctx context.Context, tx *transaction) (err error) {
			rowCount, err = tx.execAndCount(ctx, statement, append([]any{id}, args...)...)
			return err
		})
		return rowCount, err
	}
	hiddenCount, err := execStatement(
		"UPDATE jobs SET (state, idempotency_key, weight, ended_at) = ('', '', 0, 1) WHERE id = $1 AND " + condition)
	if hiddenCount == 0 || err != nil {
		return err
	}
	tables := []struct {
		name, keyColumn string
		pageSize        int64
	}{
		{"job_results", "device", resultsPerDeletion},
		{"job_pages", "page_index", jobPagesPerDeletion},
		{"job_params", "job", 2},
	}
	for _, table := range tables {
		from := " FROM " + table.name + " WHERE job = $1"
		remove := "DELETE" + from + " AND " + table.keyColumn + " IN (SELECT " + table.keyColumn + from + " LIMIT $2)"
		for rowCount := table.pageSize; rowCount == table.pageSize; {
			rowCount, err = execStatement(remove, table.pageSize)
			if err != nil {
				return err
			}
		}
	}
	_, err = execStatement("DELETE FROM jobs WHERE id = $1")
	return err
}
