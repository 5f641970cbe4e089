package store

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/registry"
)

const stagedDeviceCount = cleanupPageSize + 1

// stageTestImport creates or replaces stagedDeviceCount devices, each with two labels.
func stageTestImport(t *testing.T, s *Store, owner string) {
	t.Helper()
	must(t, s.BeginImport(t.Context(), owner))
	_, err := s.ChangeRegistry(t.Context(), "", func(ctx context.Context, w registry.Writer) error {
		must(t, w.JoinImport(ctx, owner))
		for i := range stagedDeviceCount {
			device := &registry.Device{ID: fmt.Sprint(i), Labels: map[string]string{"owner": owner, "it's": `"\`}}
			stored, err := w.Device(ctx, device.ID)
			must(t, errors.Join(err, w.ReplaceDevice(ctx, stored, device)))
		}
		return nil
	})
	must(t, err)
}

func commitTestImport(ctx context.Context, s *Store, owner string) error {
	_, err := s.ChangeRegistry(ctx, "", func(ctx context.Context, w registry.Writer) error {
		if err := w.JoinImport(ctx, owner); err != nil {
			return err
		}
		if _, err := w.IndexStagedTokens(ctx, stagedDeviceCount+1); err != nil {
			return err
		}
		_, err := w.CommitImport(ctx)
		return err
	})
	return err
}

func TestCleanupLeavesOnlyTheCommittedDevices(t *testing.T) {
	t.Parallel()
	for _, s := range []*Store{openTestSQLite(t, t.TempDir()), openTestPostgres(t, pgtest.Start(t).URL(), queryTimeout)} {
		ctx := t.Context()
		for _, owner := range []string{"first", "second"} {
			stageTestImport(t, s, owner)
			must(t, commitTestImport(ctx, s, owner))
		}
		stageTestImport(t, s, "paused")
		must(t, s.expireImports(ctx, "TRUE"))
		s.importCleaner.Trigger()
		<-s.importCleaner.Idle()

		if err := commitTestImport(ctx, s, "paused"); !errors.Is(err, registry.ErrImportExpired) {
			t.Errorf("the commit of an expired import returned %v", err)
		}
		if _, err := s.ListImportedChanges(ctx, 2, "", 1); !errors.Is(err, registry.ErrChangeLogGap) {
			t.Errorf("the replay of a pruned import returned %v", err)
		}
		expectedCounts := map[string]int64{
			"devices": stagedDeviceCount, "stored_devices": stagedDeviceCount, "device_labels": 2 * stagedDeviceCount,
			"device_labels WHERE value = 'second'": stagedDeviceCount, "imported_changes": 0, "device_imports": 1,
		}
		if !s.postgres {
			expectedCounts["device_tokens"] = stagedDeviceCount
			expectedCounts["device_tokens WHERE device_added_in = 2"] = stagedDeviceCount
		}
		for table, expected := range expectedCounts {
			if actual, err := countRows(ctx, s.reader, table); actual != expected {
				t.Errorf("%s has %d rows, expected %d; the error is %v", table, actual, expected, err)
			}
		}
	}
}
