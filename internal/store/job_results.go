package store

import (
	"context"
	"database/sql"

	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/internal/record"
)

const (
	mutableResultColumns = "state, delivery, code, detail, transaction_id, stage, ended_at"
	selectResults        = "SELECT device, " + mutableResultColumns + " FROM job_results WHERE job = $1 "
	// matchesResultFilter compares a result with the state $4 and the code $5, each of which may be empty.
	matchesResultFilter = "(($4 = '' OR state = $4) AND ($5 = '' OR code = $5))"
	// whereUnclaimed selects the running result of the call $3, unless that has been stored as sent.
	whereUnclaimed = "WHERE job = $1 AND device = $2 AND transaction_id = $3 AND state = 'running' " +
		"AND delivery = 'not_sent'"
)

func scanResult(rows *sql.Rows) (r jobs.Result, err error) {
	var endedAt int64
	err = rows.Scan(&r.Device, &r.State, &r.Delivery, &r.Code, &r.Detail, &r.TransactionID, &r.Stage, &endedAt)
	r.EndedAt = fromUnixMicro(endedAt)
	return r, err
}

// ListJobResults implements jobs.Store.
func (s *Store) ListJobResults(ctx context.Context, id string, query jobs.ResultQuery) ([]jobs.Result, error) {
	const text = selectResults + "AND device > $2 AND " + matchesResultFilter + " ORDER BY device LIMIT $3"
	return selectAll(ctx, s.reader, scanResult, text, id, query.After, query.Limit,
		string(query.State), string(query.Code))
}

// CountExcludedJobResults implements jobs.Store.
func (s *Store) CountExcludedJobResults(
	ctx context.Context, id, firstDevice, lastDevice string, filter jobs.ResultQuery,
) (int, error) {
	const text = "SELECT count(*) FROM job_results WHERE job = $1 AND device BETWEEN $2 AND $3 AND NOT " +
		matchesResultFilter
	return selectOne(ctx, s.reader, scanOne[int], text, id, firstDevice, lastDevice,
		string(filter.State), string(filter.Code))
}

// ListJobResultRange implements jobs.Store.
func (s *Store) ListJobResultRange(ctx context.Context, id, firstDevice, lastDevice string) ([]jobs.Result, error) {
	const text = selectResults + "AND device BETWEEN $2 AND $3 ORDER BY device"
	return selectAll(ctx, s.reader, scanResult, text, id, firstDevice, lastDevice)
}

func applyResultChanges(ctx context.Context, tx *transaction, id string, changes jobs.ResultChanges) error {
	if len(changes.DeletedDevices) > 0 {
		remove := "DELETE FROM job_results WHERE job = $1 AND " + buildInList(tx, "device", "$2")
		if err := tx.exec(ctx, remove, id, encodeList(tx, changes.DeletedDevices)); err != nil {
			return err
		}
	}
	rows := make([][]any, len(changes.Saved))
	for i, r := range changes.Saved {
		rows[i] = []any{
			id, r.Device, string(r.State), string(r.Delivery), string(r.Code), r.Detail, r.TransactionID, r.Stage,
			toUnixMicro(r.EndedAt),
		}
	}
	const upsert = "INSERT INTO job_results (job, device, " + mutableResultColumns + `) {rows}
		ON CONFLICT (job, device) DO UPDATE SET (` + mutableResultColumns + `) = (excluded.state, excluded.delivery,
		excluded.code, excluded.detail, excluded.transaction_id, excluded.stage, excluded.ended_at)`
	return tx.execForRows(ctx, upsert, "text text text text text text text bigint bigint", rows)
}

// claimJobResult marks the result of a job's call as sent, in the transaction that stores the call as sent. That is the
// last step before the command is written, on whichever node owns the device.
func claimJobResult(ctx context.Context, tx *transaction, r *record.Record) (rejection, err error) {
	if r.Job == "" || !r.MayRun() {
		return nil, nil
	}
	const update = "UPDATE job_results SET delivery = 'sent' " + whereUnclaimed +
		" AND EXISTS (SELECT 1 FROM jobs WHERE id = $1 AND jobs.state = 'running')"
	rowCount, err := tx.execAndCount(ctx, update, r.Job, r.Device, r.ID)
	if rowCount == 0 && err == nil {
		return jobs.ErrFenced, nil
	}
	return nil, err
}

// FenceJobCalls implements jobs.Store. The lock on a result orders it with claimJobResult.
func (s *Store) FenceJobCalls(ctx context.Context, id string, running []jobs.Result) ([]jobs.FencedCall, error) {
	calls := make([]jobs.FencedCall, len(running))
	err := s.writeJob(ctx, id, func(ctx context.Context, tx *transaction) error {
		for i, result := range running {
			const update = "UPDATE job_results SET transaction_id = '' " + whereUnclaimed
			rowCount, err := tx.execAndCount(ctx, update, id, result.Device, result.TransactionID)
			if err != nil {
				return err
			}
			calls[i].IsClaimed = rowCount == 0
		}
		return nil
	})
	for i := 0; i < len(calls) && err == nil; i++ {
		if calls[i].IsClaimed {
			calls[i].Record, err = s.Call(ctx, running[i].TransactionID)
		}
		if r := calls[i].Record; r != nil {
			r.Body = nil // the replies of all calls together may be large
		}
	}
	return calls, err
}
