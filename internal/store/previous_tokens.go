package store

import (
	"context"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// buildPreviousTokenMatch returns a condition for the devices that may have a previous token that meets hashCondition.
func buildPreviousTokenMatch(hashCondition string) string {
	return "id IN (SELECT device FROM previous_device_tokens WHERE " + hashCondition + ")"
}

// findByPreviousToken returns the device of table for which token is in its grace period, or nil.
func findByPreviousToken(ctx context.Context, db preparer, table string, token auth.Hash) (*registry.Device, error) {
	query := "SELECT " + deviceColumns + " FROM " + table + " WHERE " + buildPreviousTokenMatch("previous_hash = $1")
	candidates, err := selectAll(ctx, db, scanDevice, query, formatHash(token))
	for _, device := range candidates {
		if device.HasToken(token) {
			return device, nil
		}
	}
	return nil, err
}

// indexPreviousTokens updates previous_device_tokens for changes. A staged import adds no previous token, so it does
// not need this.
func indexPreviousTokens(ctx context.Context, tx *transaction, changes []registry.Change) error {
	var ids []string
	var rows [][]any
	for _, c := range changes {
		if c.Before == nil || (c.After != nil && len(c.Before.PreviousTokens)+len(c.After.PreviousTokens) == 0) {
			continue
		}
		ids = append(ids, c.Before.ID)
		if c.After == nil {
			continue
		}
		for _, token := range c.After.PreviousTokens {
			rows = append(rows, []any{formatHash(token.Hash), c.After.ID})
		}
	}
	if len(ids) == 0 {
		return nil
	}
	deleteRows := "DELETE FROM previous_device_tokens WHERE " + buildInList(tx, "device", "$1")
	if err := tx.exec(ctx, deleteRows, encodeList(tx, ids)); err != nil {
		return err
	}
	return tx.insertRows(ctx, "previous_device_tokens", "previous_hash, device", rows)
}
