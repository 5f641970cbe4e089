package store

import (
	"context"
	"math"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

// stopReasons explain the changes of stopOpenWork to users.
type stopReasons struct{ command, schedule, job string }

var backupReasons = stopReasons{
	command: "the gateway was restored from a backup in which this command was still open; " +
		"it may have run since, so check before you send it again",
	schedule: "the gateway was restored from a backup",
	job: "the gateway was restored from a backup in which this job was still open; " +
		"its remaining commands may have run since, so check before you retry them",
}

var migrationReasons = stopReasons{
	command: "the command was open when gateway migrate moved it to PostgreSQL; " +
		"it may have run since, so look it up there",
	schedule: "gateway migrate has moved it to PostgreSQL",
	job: "the job was open when gateway migrate moved it to PostgreSQL; " +
		"its remaining commands may have run since, so look it up there",
}

// stopOpenWork keeps the SQLite database at path from sending the commands that another database continues to send.
// It returns the number of persistent commands that it has failed, whose records are kept for retention.
func stopOpenWork(
	ctx context.Context, path string, retention time.Duration, reasons stopReasons,
) (commandCount int64, err error) {
	err = withSQLiteFile(path, "rw", func(db *database) error {
		return db.transact(ctx, nil, func(tx *transaction) (err error) {
			commandCount, err = failOpenCommands(ctx, tx, retention, reasons.command)
			if err != nil {
				return err
			}
			if err := pauseSchedules(ctx, tx, reasons.schedule); err != nil {
				return err
			}
			return failOpenJobs(ctx, tx, reasons.job)
		})
	})
	return commandCount, err
}

// failOpenCommands fails the open persistent commands, which may have run by the time of a restore. It also advances
// each device's counter of small correlation ids by half its range, away from the ids that the gateway uses next.
func failOpenCommands(
	ctx context.Context, tx *transaction, retention time.Duration, detail string,
) (openCount int64, err error) {
	const skipIDs = `INSERT INTO wire_ids (device, reserved) SELECT id, $1 FROM devices WHERE TRUE
		ON CONFLICT (device) DO UPDATE SET reserved = reserved + $1`
	if err := tx.exec(ctx, skipIDs, math.MaxInt16/2); err != nil {
		return 0, err
	}
	openIDs, err := listCommandsToLog(ctx, tx)
	if err != nil {
		return 0, err
	}
	const endOpen = `UPDATE calls SET in_outbox = FALSE, sender = '', wire_id = '', state = $1,
		due_at = max(due_at, $2) + $3,
		details = json_set(details, '$.endedAt', $2, '$.code', $4, '$.detail', $5,
			'$.delivery', iif(details ->> 'delivery' = $6, $7, details ->> 'delivery'))
		WHERE in_outbox = TRUE`
	openCount, err = tx.execAndCount(ctx, endOpen, string(record.Failed), toUnixMicro(time.Now()),
		retention.Microseconds(), string(apierror.Unavailable), detail, string(rpc.NotSent), string(rpc.Sent))
	if err != nil {
		return 0, err
	}
	return openCount, appendCallEvents(ctx, tx, openIDs)
}

// listCommandsToLog returns the open persistent commands of a SQLite file, or none if its format has no event log.
func listCommandsToLog(ctx context.Context, tx *transaction) (ids []string, err error) {
	const query = `SELECT id FROM calls
		WHERE in_outbox = TRUE AND EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'event_log') ORDER BY created_at`
	return selectAll(ctx, tx, scanOne[string], query)
}

// appendCallEvents logs calls that one statement has ended.
func appendCallEvents(ctx context.Context, tx *transaction, ids []string) error {
	for _, id := range ids {
		r, err := selectOne(ctx, tx, scanCall, selectCalls+"WHERE id = $1", id)
		if err != nil {
			return err
		}
		values, err := encodeCallColumns(r)
		if err != nil {
			return err
		}
		if err := appendCallEvent(ctx, tx, r, values, outcomeOpen); err != nil {
			return err
		}
	}
	return nil
}

// pauseSchedules pauses the schedules of a SQLite file, because another database continues to run them.
func pauseSchedules(ctx context.Context, tx *transaction, reason string) error {
	hasTable, err := hasScheduleTable(ctx, tx)
	if !hasTable {
		return err
	}
	return tx.exec(ctx, "UPDATE schedules SET paused = TRUE, pause_reason = $1 WHERE NOT paused", reason)
}

// failOpenJobs ends the open jobs of a SQLite file, which may have continued elsewhere by the time that it is used.
func failOpenJobs(ctx context.Context, tx *transaction, reason string) error {
	hasTable, err := selectOne(ctx, tx, scanOne[bool], "SELECT TRUE FROM sqlite_schema WHERE name = 'jobs'")
	if !hasTable {
		return err
	}
	openJobs, err := selectAll(ctx, tx, scanJob, selectJobs+"AND ended_at = 0 ORDER BY id")
	if err != nil {
		return err
	}
	for _, job := range openJobs {
		before := *job
		result := job.FailInCopy(reason, time.Now())
		const update = `UPDATE job_results SET (state, delivery, code, detail, ended_at) = ($1, $2, $3, $4, $5)
			WHERE job = $6 AND state = 'running'`
		err := tx.exec(ctx, update, string(result.State), string(result.Delivery), string(result.Code), result.Detail,
			toUnixMicro(result.EndedAt), job.ID)
		if err != nil {
			return err
		}
		if err := updateJob(ctx, tx, &before, job); err != nil {
			return err
		}
	}
	return nil
}
