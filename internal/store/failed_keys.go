package store

import (
	"context"
	"database/sql"
	"encoding/json/v2"

	"github.com/twoway/twoway/internal/record"
)

// EachFailedOrOpenKey implements batch.Store.
func (s *Store) EachFailedOrOpenKey(ctx context.Context, scope, after, before string, visit func(key string)) error {
	const query = "SELECT idempotency_key, state, details FROM calls WHERE " + callScope + " = $1 " +
		"AND idempotency_key <> '' AND idempotency_key > $2 AND idempotency_key < $3 AND state <> 'succeeded' " +
		"ORDER BY idempotency_key LIMIT $4"
	for {
		page, err := selectAll(ctx, s.reader, scanKeyOutcome, query, scope, after, before, keyPageSize)
		for _, outcome := range page {
			after = outcome.key
			if outcome.mayRun {
				visit(outcome.key)
			}
		}
		if len(page) < keyPageSize {
			return err
		}
	}
}

const keyPageSize = 500

type keyOutcome struct {
	key    string
	mayRun bool
}

func scanKeyOutcome(rows *sql.Rows) (outcome keyOutcome, err error) {
	var r record.Record
	var encodedDetails []byte
	if err := rows.Scan(&outcome.key, &r.State, &encodedDetails); err != nil {
		return outcome, err
	}
	var details callDetails
	err = json.Unmarshal(encodedDetails, &details)
	r.Delivery = details.Delivery
	outcome.mayRun = r.MayRun()
	return outcome, err
}
