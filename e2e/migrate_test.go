package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/auth"

	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/store"
)

func assertMigrate(t *testing.T, dataDirectory, url string, expectSuccess bool, patterns ...string) {
	t.Helper()
	p := startProcess(t, []string{"GATEWAY_DATABASE=" + url}, gatewayBinary, "migrate", "--data", dataDirectory)
	code := p.waitForExit()
	if (code == 0) != expectSuccess {
		t.Fatalf("migrate exited with code %d, expectSuccess=%t", code, expectSuccess)
	}
	for _, pattern := range patterns {
		p.waitForOutput(pattern)
	}
}

type storeContents struct {
	devices   []registry.Device
	calls     []*record.Record
	keys      []*auth.Key
	overrides map[string]string
	salt      string
}

func readAndCloseStore(t *testing.T, s *store.Store) (c storeContents) {
	t.Helper()
	assertNoError := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	assertNoError(s.EachDevice(ctx, registry.DeviceQuery{}, func(d *registry.Device) bool {
		c.devices = append(c.devices, *d)
		return true
	}))
	for _, inOutbox := range []bool{true, false} {
		assertNoError(s.EachCall(ctx, "", inOutbox, func(r *record.Record) bool {
			c.calls = append(c.calls, r)
			return true
		}))
	}
	c.keys = must(s.Keys(ctx))
	c.overrides = must(s.LimitOverrides(ctx))
	c.salt = must(s.GetOrCreateSalt(ctx, "login tokens"))
	assertNoError(s.Close())
	return c
}

// assertMigrated migrates a data directory, and compares PostgreSQL with what the directory held before.
func assertMigrated(t *testing.T, dataDirectory, url string, patterns ...string) {
	t.Helper()
	original := filepath.Join(t.TempDir(), "original")
	if err := os.CopyFS(original, os.DirFS(dataDirectory)); err != nil {
		t.Fatal(err)
	}
	assertMigrate(t, dataDirectory, url, true, patterns...)
	actual := readAndCloseStore(t, must(store.OpenPostgres(t.Context(), url)))
	expected := readAndCloseStore(t, must(store.Open(t.Context(), original)))
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("PostgreSQL holds %+.200v, expected %+.200v", actual, expected)
	}
}

func TestMigrateCopiesAReleasedDataDirectoryOnce(t *testing.T) {
	t.Parallel()
	dataDirectory := filepath.Join(t.TempDir(), "data")
	url := pgtest.Start(t).URL()
	if err := os.CopyFS(dataDirectory, os.DirFS("testdata/format-1")); err != nil {
		t.Fatal(err)
	}
	assertMigrated(t, dataDirectory, url, `calls +3\n`, `devices +2\n`, `device_labels +1\n`, `api_keys +1\n`,
		"GATEWAY_API_KEY")
	assertMigrate(t, dataDirectory, url, false, "already holds data")
}

func TestMigrateRequiresAStoppedGatewayAndKeepsDataAfterACrash(t *testing.T) {
	t.Parallel()
	g := startGateway(t, longRetentionConfig)
	url := pgtest.Start(t).URL()
	g.writeFormatFixture()
	var devices []string
	for i := range 1500 {
		devices = append(devices, fmt.Sprintf(`{"id":"meter-%d"}`, i))
	}
	g.post("/devices", "["+strings.Join(devices, ",")+"]").assertStatus(http.StatusOK)
	assertMigrate(t, g.data, url, false, "stop it first")
	assertMigrate(t, t.TempDir(), url, false, "holds no gateway's database")
	g.kill()
	assertMigrated(t, g.data, url, `calls +3\n`, `devices +1502\n`)
}
