package store

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

func TestTokensWithSameHashPrefixAreDistinguished(t *testing.T) {
	t.Parallel()
	s := openTestSQLite(t, t.TempDir())
	hashesByID := map[string]auth.Hash{"a": {31: 1}, "b": {31: 2}, "c": {31: 3}}
	assertOwners := func(ctx context.Context, reader registry.DeviceReader) {
		for id, hash := range hashesByID {
			if device, err := reader.DeviceByToken(ctx, hash); device == nil || device.ID != id {
				t.Errorf("the token of %s belongs to %+v; the error is %v", id, device, err)
			}
		}
		if device, err := reader.DeviceByToken(ctx, auth.Hash{31: 4}); device != nil || err != nil {
			t.Errorf("an unknown token belongs to %+v; the error is %v", device, err)
		}
	}
	runInImport := func(change func(context.Context, registry.Writer) error) error {
		_, err := s.ChangeRegistry(t.Context(), "", func(ctx context.Context, w registry.Writer) error {
			must(t, w.JoinImport(ctx, "owner"))
			return change(ctx, w)
		})
		return err
	}
	must(t, s.BeginImport(t.Context(), "owner"))
	for id, hash := range hashesByID {
		must(t, runInImport(func(ctx context.Context, w registry.Writer) error {
			return w.ReplaceDevice(ctx, nil, &registry.Device{ID: id, TokenHash: hash})
		}))
	}
	err := runInImport(func(ctx context.Context, w registry.Writer) error {
		_, err := w.CommitImport(ctx)
		return err
	})
	if err == nil {
		t.Fatal("an import was committed before its tokens were indexed")
	}
	for isComplete := false; !isComplete; {
		must(t, runInImport(func(ctx context.Context, w registry.Writer) (err error) {
			assertOwners(ctx, w)
			isComplete, err = w.IndexStagedTokens(ctx, 2)
			return err
		}))
	}
	must(t, commitTestImport(t.Context(), s, "owner"))
	assertOwners(t.Context(), s)
}

func TestTokenLookupsScanNoDevices(t *testing.T) {
	t.Parallel()
	db := openTestSQLite(t, t.TempDir()).reader
	scanDetail := func(rows *sql.Rows) (detail string, err error) {
		err = rows.Scan(new(int), new(int), new(int), &detail)
		return detail, err
	}
	for _, table := range []string{"devices", "stored_devices", (&registryWriter{importID: 1}).getDeviceTable()} {
		for _, match := range []string{buildTokenMatch(db, table, "$1"), buildTokenListMatch(db, table, "$1")} {
			steps, err := selectAll(t.Context(), db, scanDetail, "EXPLAIN QUERY PLAN SELECT name"+match, "[]")
			must(t, err)
			plan := strings.Join(steps, "\n")
			if !strings.Contains(plan, "(hash_prefix=?)") || !strings.Contains(plan, "(id=? AND added_in=?)") {
				t.Errorf("the plan for%s is\n%s", match, plan)
			}
		}
	}
}
