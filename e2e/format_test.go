package e2e

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/jackc/pgx/v5"
)

// Each directory in testdata holds the data of writeFormatFixture and writeResources as one release stored it:
//
//	NAME/gateway.db          the SQLite database of a stopped gateway
//	NAME/backup/gateway.db   the output of `gateway backup`
//	NAME/postgres/dump.sql   the PostgreSQL database of a stopped cluster node
//
// Beside each file, app-key.txt holds the secret of its API key, resources.json its resourceManifest, and secret.key
// the key of a SQLite database's encrypted secrets. Format 1 predates the last two. To add a release, run
//
//	go test ./e2e -run StoredFormat -write-format NAME [-gateway BINARY]
var newFormatName = flag.String("write-format", "", "write the stored formats of the tested binary to testdata/`NAME`")

const (
	sqliteFileName    = "gateway.db"
	dumpFileName      = "dump.sql"
	appKeyFileName    = "app-key.txt"
	manifestFileName  = "resources.json"
	secretKeyFileName = "secret.key"
)

func TestStoredFormatOpensInSQLite(t *testing.T) {
	t.Parallel()
	if *newFormatName != "" {
		g := startGateway(t, newFormatConfig(t))
		files := g.writeFormat()
		g.stop()
		saveFormat(t, ".", addSQLiteFiles(files, g.data))
	}
	runOnEachFormat(t, ".", func(f *storedFormat) {
		f.assertContent(f.startGateway, false)
	})
}

func TestStoredFormatOpensInPostgres(t *testing.T) {
	t.Parallel()
	if *newFormatName != "" {
		c := startCluster(t, 1, newFormatConfig(t))
		files := c.nodes[0].writeFormat()
		c.nodes[0].stop()
		files[dumpFileName] = &fstest.MapFile{Data: dumpPostgres(t, c.postgres.URL())}
		saveFormat(t, "postgres", files)
	}
	runOnEachFormat(t, "postgres", func(f *storedFormat) {
		c := newCluster(f.t)
		loadPostgresDump(f.t, c.postgres.URL(), filepath.Join(f.directory, dumpFileName))
		g := f.assertContent(func(config string) *gateway {
			return c.launchNode(config, "--mqtt", "127.0.0.1:0").waitUntilReady()
		}, false)

		// New rows must not collide with the sequences and counters in the dump.
		g.assertRoundTrip("lamp", g.addDevice("lamp", 1))
		g.postPersistent("plug", "Power", "")
	})
}

func TestStoredFormatRestoresFromBackup(t *testing.T) {
	t.Parallel()
	if *newFormatName != "" {
		g := startGateway(t, newFormatConfig(t))
		files := g.writeFormat()
		g.stop() // writes the history and the broker's state, which a running gateway does within a second
		backupDirectory := filepath.Join(t.TempDir(), "backup")
		configPath := writeFile(t, "gateway.yaml", storedResourcesConfig)
		g.newCommand("backup", "--config", configPath, "--data", g.data, backupDirectory+"/").assertExitCode(0)
		saveFormat(t, "backup", addSQLiteFiles(files, backupDirectory))
	}
	runOnEachFormat(t, "backup", func(f *storedFormat) {
		f.assertContent(f.startGateway, true)
	})
}

// newFormatConfig starts an identity provider, and returns storedResourcesConfig with its settings.
func newFormatConfig(t *testing.T) string {
	return storedResourcesConfig + newIdentityProvider(t).start().formatConfig()
}

// writeFormat stores every kind of resource, and returns the files that describe them.
func (g *gateway) writeFormat() fstest.MapFS {
	g.t.Helper()
	appKey := g.writeFormatFixture()
	manifest := must(json.Marshal(g.writeResources(), jsontext.WithIndent("  ")))
	return fstest.MapFS{appKeyFileName: {Data: []byte(appKey)}, manifestFileName: {Data: append(manifest, '\n')}}
}

func addSQLiteFiles(files fstest.MapFS, dataDirectory string) fstest.MapFS {
	for _, name := range []string{sqliteFileName, secretKeyFileName} {
		files[name] = &fstest.MapFile{Data: must(os.ReadFile(filepath.Join(dataDirectory, name)))}
	}
	return files
}

// saveFormat writes files to testdata/NAME/subdirectory. It never replaces a release's existing files.
func saveFormat(t *testing.T, subdirectory string, files fstest.MapFS) {
	t.Helper()
	if err := os.CopyFS(filepath.Join("testdata", *newFormatName, subdirectory), files); err != nil {
		t.Fatalf("-write-format %s: %v", *newFormatName, err)
	}
}

// A storedFormat is a temporary copy of one database in testdata, with the files beside it.
type storedFormat struct {
	t         *testing.T
	directory string
	manifest  *resourceManifest // nil for format 1
}

// runOnEachFormat runs test on testdata/NAME/subdirectory for every NAME.
func runOnEachFormat(t *testing.T, subdirectory string, test func(*storedFormat)) {
	for _, format := range must(os.ReadDir("testdata")) {
		if !format.IsDir() {
			continue
		}
		t.Run(format.Name(), func(t *testing.T) {
			f := &storedFormat{t: t, directory: filepath.Join(t.TempDir(), "data")}
			if err := os.CopyFS(f.directory, os.DirFS(filepath.Join("testdata", format.Name(), subdirectory))); err != nil {
				t.Fatal(err)
			}
			if format.Name() != "format-1" {
				f.loadManifest()
			}
			test(f)
		})
	}
}

func (f *storedFormat) loadManifest() {
	f.t.Helper()
	if err := json.Unmarshal(f.readFile(manifestFileName), &f.manifest); err != nil {
		f.t.Fatal(err)
	}
}

func (f *storedFormat) readFile(name string) []byte {
	return must(os.ReadFile(filepath.Join(f.directory, name)))
}

func (f *storedFormat) startGateway(config string) *gateway {
	f.t.Helper()
	args := buildServeArgs(f.directory, "--config", writeFile(f.t, "gateway.yaml", config))
	return runGateway(f.t, f.directory, args).waitUntilReady()
}

// assertContent returns the gateway that it has started with start.
func (f *storedFormat) assertContent(start func(config string) *gateway, isBackup bool) *gateway {
	f.t.Helper()
	var config string
	var r *receiver
	if f.manifest != nil {
		// Another test may have the port of the stored webhook. With this timeout, an attempt fails before it connects.
		mover := start(strings.Replace(storedResourcesConfig, "webhooks: {", "webhooks: {timeout: 1ns, ", 1))
		r = mover.moveEndpoints(f.manifest)
		mover.stop()
		config = newFormatConfig(f.t)
	}
	g := start(config)
	g.assertFixtureData(string(f.readFile(appKeyFileName)))
	if isBackup {
		g.assertFixtureCommandsFailed()
	} else {
		g.assertFixtureCommandsDelivered()
	}
	if f.manifest != nil {
		g.assertResources(f.manifest, r, isBackup)
	}
	return g
}

// unportableDumpLines matches the psql meta-commands of pg_dump, and a setting that PostgreSQL lacks before 17.
var unportableDumpLines = regexp.MustCompile(`(?m)^(\\restrict|\\unrestrict|SET transaction_timeout) .*\n`)

// dumpPostgres returns the database at url as plain SQL that PostgreSQL 15 or later can execute without psql.
func dumpPostgres(t *testing.T, url string) []byte {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), findProgram(t, "pg_dump"), "--inserts", "--no-owner", url)
	command.Stderr = &stderr
	dump, err := command.Output()
	if err != nil {
		t.Fatalf("pg_dump: %v: %s", err, &stderr)
	}
	return unportableDumpLines.ReplaceAll(dump, nil)
}

func loadPostgresDump(t *testing.T, url, dumpPath string) {
	t.Helper()
	conn := must(pgx.Connect(t.Context(), url))
	defer func() { _ = conn.Close(t.Context()) }()
	if _, err := conn.Exec(t.Context(), string(must(os.ReadFile(dumpPath)))); err != nil {
		t.Fatalf("loading %s: %v", dumpPath, err)
	}
}
