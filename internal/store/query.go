package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json/v2"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// rowsPerInsert keeps a statement within PostgreSQL's 65,535 parameters.
const rowsPerInsert = 1000

func (t *transaction) exec(ctx context.Context, query string, args ...any) error {
	_, err := t.execAndCount(ctx, query, args...)
	return err
}

// execAndCount is exec, and returns the number of affected rows.
func (t *transaction) execAndCount(ctx context.Context, query string, args ...any) (rowCount int64, err error) {
	ctx, cancel := t.withTimeout(ctx)
	defer cancel()
	statement, err := t.prepare(ctx, query)
	if err != nil {
		return 0, wrapError(err)
	}
	result, err := statement.ExecContext(ctx, args...)
	if err == nil {
		rowCount, err = result.RowsAffected()
	}
	return rowCount, wrapError(err)
}

// insertRows adds many rows. On PostgreSQL it takes few round trips, but does not use COPY, in the middle of which a
// frozen node would keep its locks.
func (t *transaction) insertRows(ctx context.Context, table, columns string, rows [][]any) error {
	if !t.postgres {
		return t.insertRowsSingly(ctx, table, columns, rows)
	}
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		args := []any{pgx.QueryExecModeDescribeExec} // a statement of this size is not worth caching
		tuples := make([]string, len(chunk))
		for i, row := range chunk {
			placeholders := make([]string, len(row))
			for j := range row {
				placeholders[j] = "$" + strconv.Itoa(len(args)+j)
			}
			tuples[i] = "(" + strings.Join(placeholders, ",") + ")"
			args = append(args, row...)
		}
		insert := "INSERT INTO " + table + " (" + columns + ") VALUES " + strings.Join(tuples, ",")
		if err := t.exec(ctx, insert, args...); err != nil {
			return err
		}
	}
	return nil
}

// insertRowsSingly checks ctx between rows, because SQLite's driver starts a goroutine for each statement whose context
// can end.
func (t *transaction) insertRowsSingly(ctx context.Context, table, columns string, rows [][]any) error {
	placeholders := "?" + strings.Repeat(", ?", strings.Count(columns, ","))
	insert, err := t.prepare(ctx, "INSERT INTO "+table+" ("+columns+") VALUES ("+placeholders+")")
	rowCtx := context.WithoutCancel(ctx)
	for i := 0; i < len(rows) && err == nil; i++ {
		_, err = insert.ExecContext(rowCtx, rows[i]...)
		err = cmp.Or(err, ctx.Err())
	}
	return wrapError(err)
}

// buildInList returns the condition that column is in the list that encodeList has encoded for placeholder.
func buildInList(db preparer, column, placeholder string) string {
	if db.isPostgres() {
		return column + " = ANY(" + placeholder + ")"
	}
	return column + " IN (SELECT value FROM json_each(" + placeholder + "))"
}

func encodeList(db preparer, values []string) any {
	values = slices.DeleteFunc(slices.Clone(values), isUnstorable)
	if db.isPostgres() {
		return values
	}
	list, _ := json.Marshal(values) // they are valid text
	return string(list)
}

// isUnstorable reports whether PostgreSQL would reject text, even in a query. No row has such text.
func isUnstorable(text string) bool { return !utf8.ValidString(text) || strings.ContainsRune(text, 0) }

func hasUnstorable(args []any) bool {
	return slices.ContainsFunc(args, func(arg any) bool {
		text, _ := arg.(string)
		return isUnstorable(text)
	})
}

// selectEach visits the rows of a query until visit returns false. It holds a connection meanwhile, so visit must not
// wait for another connection.
func selectEach[T any](
	ctx context.Context, db preparer, scan func(*sql.Rows) (T, error), visit func(T) bool,
	query string, args ...any,
) error {
	ctx, cancel := db.withTimeout(ctx)
	defer cancel()
	if pool, ok := db.(*database); ok && pool.scans != nil {
		if err := pool.scans.Acquire(ctx, 1); err != nil {
			return wrapError(err)
		}
		defer pool.scans.Release(1)
	}
	return visitRows(ctx, db, scan, visit, query, args)
}

// beginLookup returns the context for a query by key. On SQLite, ctx and the timeout limit only the wait for other
// lookups. A context that can end costs a statement two goroutines, and cannot interrupt the I/O that would delay it.
func beginLookup(ctx context.Context, db preparer) (_ context.Context, end func(), err error) {
	pool, ok := db.(*database)
	if !ok || pool.lookups == nil {
		ctx, cancel := db.withTimeout(ctx)
		return ctx, cancel, nil
	}
	isAcquired := ctx.Err() == nil && pool.lookups.TryAcquire(1)
	if !isAcquired {
		waitCtx, cancel := db.withTimeout(ctx)
		defer cancel()
		if err := pool.lookups.Acquire(waitCtx, 1); err != nil {
			return nil, nil, wrapError(err)
		}
	}
	return context.WithoutCancel(ctx), func() { pool.lookups.Release(1) }, nil
}

func visitRows[T any](
	ctx context.Context, db preparer, scan func(*sql.Rows) (T, error), visit func(T) bool, query string, args []any,
) error {
	if db.isPostgres() && hasUnstorable(args) {
		return nil
	}
	statement, err := db.prepare(ctx, query)
	if err != nil {
		return wrapError(err)
	}
	rows, err := statement.QueryContext(ctx, args...)
	if err != nil {
		return wrapError(err)
	}
	defer func() { _ = rows.Close() }() // Err reports any failure
	for rows.Next() {
		row, err := scan(rows)
		if err != nil || !visit(row) {
			return wrapError(err)
		}
	}
	return wrapError(rows.Err())
}

// selectAll reads every row of a query.
func selectAll[T any](
	ctx context.Context, db preparer, scan func(*sql.Rows) (T, error), query string, args ...any,
) (all []T, err error) {
	err = selectEach(ctx, db, scan, func(row T) bool {
		all = append(all, row)
		return true
	}, query, args...)
	if err != nil {
		return nil, err
	}
	return all, nil
}

// lookUpEach is selectEach for a few rows of an index. It does not wait for scans, so it must be quick.
func lookUpEach[T any](
	ctx context.Context, db preparer, scan func(*sql.Rows) (T, error), visit func(T) bool,
	query string, args ...any,
) error {
	ctx, endLookup, err := beginLookup(ctx, db)
	if err != nil {
		return err
	}
	defer endLookup()
	return visitRows(ctx, db, scan, visit, query, args)
}

// selectOne reads a query's only row with lookUpEach, or returns the zero value.
func selectOne[T any](
	ctx context.Context, db preparer, scan func(*sql.Rows) (T, error), query string, args ...any,
) (_ T, err error) {
	var first, zero T
	isFound := false
	err = lookUpEach(ctx, db, scan, func(row T) bool {
		if !isFound {
			first = row
			isFound = true
		}
		return true // PostgreSQL may report an error after the row
	}, query, args...)
	if err != nil {
		return zero, err
	}
	return first, nil
}

// getJSONElementsFunction names the SQL function that returns a JSON array's strings in the column "value".
func getJSONElementsFunction(db preparer) string {
	if db.isPostgres() {
		return "json_array_elements_text"
	}
	return "json_each"
}

func scanOne[T any](rows *sql.Rows) (value T, err error) {
	err = rows.Scan(&value)
	return value, err
}
