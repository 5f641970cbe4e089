package store

import (
	"cmp"
	"context"
	"database/sql"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"fmt"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/jobs"
)

const (
	selectJobs = "SELECT details FROM jobs WHERE state <> '' "
	// jobScope is rpc.FormatIdempotencyScope, as in the index jobs_by_key.
	jobScope       = "(CASE WHEN subject = '' THEN key_id ELSE '/' || subject END)"
	selectJobByKey = selectJobs + "AND " + jobScope + " = $1 AND idempotency_key = $2 AND idempotency_key <> ''"
)

var jobJSONOptions = jsonv1.FormatDurationAsNano(true)

func scanJob(rows *sql.Rows) (*jobs.StoredJob, error) {
	var details []byte
	if err := rows.Scan(&details); err != nil {
		return nil, err
	}
	var job jobs.StoredJob
	return &job, json.Unmarshal(details, &job, jobJSONOptions)
}

// FindJob implements jobs.Store.
func (s *Store) FindJob(ctx context.Context, id string) (*jobs.StoredJob, error) {
	return selectOne(ctx, s.reader, scanJob, selectJobs+"AND id = $1", id)
}

// FindJobByKey implements jobs.Store.
func (s *Store) FindJobByKey(ctx context.Context, scope, idempotencyKey string) (*jobs.StoredJob, error) {
	return selectOne(ctx, s.reader, scanJob, selectJobByKey, scope, encodeJobKey(idempotencyKey))
}

// encodeJobKey returns text that PostgreSQL accepts, whatever bytes idempotencyKey has.
func encodeJobKey(idempotencyKey string) string { return fmt.Sprintf("%x", idempotencyKey) }

// ReadJobParams implements jobs.Store.
func (s *Store) ReadJobParams(ctx context.Context, id string) ([]byte, error) {
	return selectOne(ctx, s.reader, scanOne[[]byte], "SELECT params FROM job_params WHERE job = $1", id)
}

// ListJobs implements jobs.Store.
func (s *Store) ListJobs(ctx context.Context, query jobs.ListQuery) ([]*jobs.StoredJob, error) {
	text := selectJobs + "AND id < $1 AND ($2 = '' OR state = $2)"
	args := []any{cmp.Or(query.After, "~"), string(query.State), query.Limit} // every id precedes "~"
	if query.Schedule != "" {
		text += " AND schedule <> '' AND schedule = $4"
		args = append(args, query.Schedule)
	}
	return selectAll(ctx, s.reader, scanJob, text+" ORDER BY id DESC LIMIT $3", args...)
}

// ListOpenJobs implements jobs.Store.
func (s *Store) ListOpenJobs(ctx context.Context) (map[string]int64, error) {
	revisions := map[string]int64{}
	_, err := selectAll(ctx, s.reader, func(rows *sql.Rows) (id string, err error) {
		var revision int64
		err = rows.Scan(&id, &revision)
		revisions[id] = revision
		return id, err
	}, "SELECT id, revision FROM jobs WHERE ended_at = 0")
	return revisions, err
}

// writeJob is writeBatched for the job id. It fails if change has not begun within writeQueueTimeout, or when ctx ends.
func (s *Store) writeJob(ctx context.Context, id string, change batchedChange) error {
	ctx, cancel := context.WithTimeout(ctx, writeQueueTimeout)
	defer cancel()
	return s.writeBatchedContext(ctx, "job "+id, change)
}

// AddJob implements jobs.Store.
func (s *Store) AddJob(
	ctx context.Context, job *jobs.StoredJob, admit func(jobs.Usage) error,
) (earlier *jobs.StoredJob, err error) {
	var rejection error // not returned from the transaction, which would roll back the rest of the batch
	key := encodeJobKey(job.IdempotencyKey)
	err = s.writeJob(ctx, job.ID, func(ctx context.Context, tx *transaction) (err error) {
		rejection = nil
		if err := tx.acquireLock(ctx, jobAdmissionLock); err != nil {
			return err
		}
		earlier, err = selectOne(ctx, tx, scanJob, selectJobByKey, job.IdempotencyScope(), key)
		if earlier != nil || err != nil {
			return err
		}
		usage, err := selectJobUsage(ctx, tx, job.KeyID)
		if err != nil {
			return err
		}
		rejection = admit(usage)
		if rejection == nil {
			rejection, err = linkRetry(ctx, tx, job)
		}
		if rejection != nil || err != nil {
			return err
		}
		return completeJobDraft(ctx, tx, job, key)
	})
	return earlier, cmp.Or(err, rejection)
}

func selectJobUsage(ctx context.Context, tx *transaction, keyID string) (jobs.Usage, error) {
	const query = `SELECT count(*), count(*) FILTER (WHERE key_id = $1),
		CAST(coalesce(sum(weight) FILTER (WHERE key_id = $1), 0) AS BIGINT) FROM jobs WHERE ended_at = 0`
	return selectOne(ctx, tx, func(rows *sql.Rows) (usage jobs.Usage, err error) {
		err = rows.Scan(&usage.JobCount, &usage.KeyJobCount, &usage.KeyWeight)
		return usage, err
	}, query, keyID)
}

func completeJobDraft(ctx context.Context, tx *transaction, job *jobs.StoredJob, encodedKey string) error {
	const update = "UPDATE jobs SET (key_id, subject, idempotency_key, schedule, weight) = ($1, $2, $3, $4, $5) " +
		"WHERE id = $6"
	if err := tx.exec(ctx, update, job.KeyID, job.Subject, encodedKey, job.Schedule, job.Weight, job.ID); err != nil {
		return err
	}
	const insert = "INSERT INTO job_params (job, params) VALUES ($1, $2)"
	if err := tx.exec(ctx, insert, job.ID, job.Spec.Params); err != nil {
		return err
	}
	return updateJob(ctx, tx, &jobs.StoredJob{}, job)
}

// linkRetry records retry in the job that it repeats, if there is one.
func linkRetry(ctx context.Context, tx *transaction, retry *jobs.StoredJob) (rejection, err error) {
	if retry.RetryOf == "" {
		return nil, nil
	}
	original, err := selectOne(ctx, tx, scanJob, selectJobs+"AND id = $1"+tx.forUpdate(), retry.RetryOf)
	if err != nil {
		return nil, err
	}
	if original == nil {
		return apierror.Errorf(apierror.NotFound, "job %s was deleted during its retry (jobs.keep)", retry.RetryOf), nil
	}
	if rejection := original.AddRetry(retry); rejection != nil {
		return rejection, nil
	}
	return nil, updateJob(ctx, tx, original, original)
}

// ChangeJob implements jobs.Store.
func (s *Store) ChangeJob(
	ctx context.Context, id string, change func(*jobs.StoredJob) (jobs.ResultChanges, error),
) (job *jobs.StoredJob, err error) {
	var rejection error
	err = s.writeJob(ctx, id, func(ctx context.Context, tx *transaction) (err error) {
		job, err = selectOne(ctx, tx, scanJob, selectJobs+"AND id = $1"+tx.forUpdate(), id)
		if job == nil || err != nil {
			return err
		}
		before := *job
		var changes jobs.ResultChanges
		changes, rejection = change(job)
		if rejection == nil {
			err = applyResultChanges(ctx, tx, id, changes)
		}
		if rejection != nil || err != nil {
			return err
		}
		return updateJob(ctx, tx, &before, job)
	})
	if err := cmp.Or(err, rejection); err != nil {
		return nil, err
	}
	return job, nil
}

// updateJob is the only way to change a job's state, since it also writes the event log.
func updateJob(ctx context.Context, tx *transaction, before, job *jobs.StoredJob) error {
	withoutParams := *job
	withoutParams.Spec.Params = nil
	details, err := json.Marshal(&withoutParams, jobJSONOptions)
	if err != nil {
		return err
	}
	const update = "UPDATE jobs SET (state, ended_at, revision, details) = ($1, $2, $3, $4) WHERE id = $5"
	err = tx.exec(ctx, update, string(job.State), toUnixMicro(job.EndedAt), job.Revision, string(details), job.ID)
	if err != nil || !job.HasTransitioned(before) {
		return err
	}
	entry, err := job.NewEvent()
	if err != nil {
		return err
	}
	return appendEvent(ctx, tx, entry)
}
