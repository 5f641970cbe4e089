package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/config"
	"github.com/twoway/twoway/internal/store"
)

type backupCommand struct {
	Target string  `arg:"" name:"file|dir" predictor:"file" help:"A new file for the database, or a directory that is empty or ends in a slash, which becomes a whole data directory."`
	Config string  `placeholder:"FILE" env:"GATEWAY_CONFIG" predictor:"file" help:"The gateway's config, if that names its data directory."`
	Data   *string `placeholder:"DIR" predictor:"directory" help:"The gateway's data directory (${data})."`
}

func (*backupCommand) Help() string {
	return `A gateway restored from the copy does not send the persistent commands that were open, since they ` +
		`may have run meanwhile.

Examples:

    gateway backup --data /var/lib/twoway "/backups/twoway-$(date +%F).db"
    gateway backup copy/ && gateway serve --data copy`
}

func (b *backupCommand) Run(ctx context.Context) error {
	c, _, err := (&settingFlags{Config: b.Config, Data: b.Data}).loadConfig()
	if err != nil {
		return err
	}
	if c.Database != "" {
		return errors.New("a cluster keeps its data in PostgreSQL; back that up with pg_dump")
	}
	file := b.Target
	info, err := os.Stat(b.Target)
	endsInSeparator := b.Target != "" && os.IsPathSeparator(b.Target[len(b.Target)-1])
	isDirectory := endsInSeparator || (err == nil && info.IsDir())
	if isDirectory {
		if err := createEmptyDirectory(b.Target); err != nil {
			return err
		}
		file = store.DatabasePath(b.Target)
	}
	openCount, err := store.Backup(ctx, c.Data, file, c.Records.KeepPersistent)
	if err == nil && isDirectory {
		err = errors.Join(copyAdminKey(c.Data, b.Target), copySecretKey(c.Data, b.Target))
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Backed up %s to %s.\n", c.Data, b.Target)
	if openCount > 0 {
		fmt.Fprintf(os.Stderr, "Open persistent commands: %d. The gateway still has them, "+
			"but one restored from this copy will not send them.\n", openCount)
	}
	if err := reportPausedSchedules(ctx, file, "this copy"); err != nil {
		return err
	}
	usage, err := inspectSecretKeyUsage(ctx, file, c.Data)
	if usage.hasSecrets && (!isDirectory || usage.keyFile == "") {
		fmt.Fprintf(os.Stderr, "Signing secrets and SAS keys are encrypted with %s, which is not in the backup. "+
			"Keep that key too: a restored gateway needs it to decrypt them.\n", usage.describeKey())
	}
	return err
}

// reportPausedSchedules prints a notice if the database at path has schedules. location names it for the user.
func reportPausedSchedules(ctx context.Context, path, location string) error {
	hasSchedules, err := store.HasSchedules(ctx, path)
	if hasSchedules {
		fmt.Fprintf(os.Stderr, "The schedules are paused in %s, so that it repeats no occurrence. "+
			"If you serve from it, resume them with gateway schedules resume.\n", location)
	}
	return err
}

// createEmptyDirectory rejects a directory that is not empty, because SQLite would apply a stale journal to the copy.
func createEmptyDirectory(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(path)
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and a backup overwrites nothing; name a new file or directory in it", path)
	}
	return err
}

// copySecretKey runs after the snapshot, because the file is created before the first secret is stored.
func copySecretKey(sourceDirectory, targetDirectory string) error {
	err := secretbox.CopyKeyFile(sourceDirectory, targetDirectory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // no secret has been stored, or the key comes from the environment
	}
	return err
}

func copyAdminKey(sourceDirectory, targetDirectory string) error {
	key, err := config.ReadAdminKey(sourceDirectory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the key comes from GATEWAY_API_KEY
	} else if err != nil {
		return err
	}
	return os.WriteFile(config.AdminKeyPath(targetDirectory), []byte(key+"\n"), 0o600)
}
