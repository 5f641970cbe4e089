package store

import (
	"context"
	"strings"
	"time"
)

// jobDraftTTL is how long the pages of a job outlast a request that has crashed while it stored them.
const jobDraftTTL = time.Hour

// AddJobPages implements jobs.Store. The pages belong to a row of jobs without a state, which PruneJobs can find.
func (s *Store) AddJobPages(ctx context.Context, id string, firstIndex int, pages [][]string) error {
	rows := make([][]any, len(pages))
	for i, devices := range pages {
		rows[i] = []any{id, firstIndex + i, devices[0], strings.Join(devices, "/")} // no id contains a slash
	}
	return s.writeJob(ctx, id, func(ctx context.Context, tx *transaction) error {
		const upsert = `INSERT INTO jobs (id, key_id, idempotency_key, schedule, weight, state, ended_at, revision, details)
			VALUES ($1, '', '', '', 0, '', $2, 0, '') ON CONFLICT (id) DO UPDATE SET ended_at = excluded.ended_at`
		if err := tx.exec(ctx, upsert, id, toUnixMicro(time.Now().Add(jobDraftTTL))); err != nil {
			return err
		}
		const insert = "INSERT INTO job_pages (job, page_index, first_device, devices) {rows}"
		return tx.execForRows(ctx, insert, "text bigint text text", rows)
	})
}

// FindJobPage implements jobs.Store.
func (s *Store) FindJobPage(ctx context.Context, id, device string) (pageIndex int, err error) {
	const query = "SELECT page_index FROM job_pages WHERE job = $1 AND first_device <= $2 ORDER BY page_index DESC LIMIT 1"
	return selectOne(ctx, s.reader, scanOne[int], query, id, device)
}

// ReadJobPage implements jobs.Store.
func (s *Store) ReadJobPage(ctx context.Context, id string, pageIndex int) (devices []string, err error) {
	const query = "SELECT devices FROM job_pages WHERE job = $1 AND page_index = $2"
	joined, err := selectOne(ctx, s.reader, scanOne[string], query, id, pageIndex)
	if joined == "" {
		return nil, err
	}
	return strings.Split(joined, "/"), nil
}
