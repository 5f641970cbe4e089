package store

import (
	"context"
	"fmt"
	"strings"
)

// execForRows runs query for all of rows, in one round trip on PostgreSQL. In query, {rows} stands for a SELECT of the
// rows. columnTypes lists their PostgreSQL types, separated by spaces.
func (t *transaction) execForRows(ctx context.Context, query, columnTypes string, rows [][]any) error {
	if len(rows) == 0 {
		return nil
	}
	var placeholders []string
	for i, columnType := range strings.Fields(columnTypes) {
		placeholder := fmt.Sprint("$", i+1)
		if t.isPostgres() {
			placeholder += "::" + columnType + "[]"
		}
		placeholders = append(placeholders, placeholder)
	}
	list := strings.Join(placeholders, ", ")
	if t.isPostgres() {
		query = strings.Replace(query, "{rows}", "SELECT * FROM unnest("+list+")", 1)
		return t.exec(ctx, query, transposeRows(rows)...)
	}
	query = strings.Replace(query, "{rows}", "SELECT "+list+" WHERE TRUE", 1) // ON CONFLICT needs the WHERE
	for _, row := range rows {
		if err := t.exec(ctx, query, row...); err != nil {
			return err
		}
	}
	return nil
}

// transposeRows returns one []any for each column.
func transposeRows(rows [][]any) (columns []any) {
	for i := range rows[0] {
		column := make([]any, len(rows))
		for j, row := range rows {
			column[j] = row[i]
		}
		columns = append(columns, column)
	}
	return columns
}
