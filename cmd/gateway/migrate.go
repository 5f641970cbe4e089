package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/config"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/store"
)

type migrateCommand struct {
	Data     string `required:"" placeholder:"DIR" help:"The data directory of a stopped gateway. Its open persistent commands are closed once they are copied."`
	Database string `required:"" placeholder:"URL" env:"GATEWAY_DATABASE" help:"An empty PostgreSQL database: postgres://user:password@host/name."`
}

func (m *migrateCommand) Run(ctx context.Context) error {
	counts, closedCount, err := store.CopyToPostgres(ctx, m.Data, m.Database, record.DefaultSettings().KeepPersistent)
	if err != nil {
		return err
	}
	var report strings.Builder
	if counts == nil {
		report.WriteString("An interrupted run had moved the rows into PostgreSQL already.\n")
	} else {
		report.WriteString("Moved these rows into PostgreSQL:\n")
	}
	for _, count := range counts {
		fmt.Fprintf(&report, "%-16s %d\n", count.Table, count.Rows)
	}
	_, err = fmt.Printf("%s\n"+
		"Give every node the old admin key as GATEWAY_API_KEY. If the gateway made that key, it is in %s.\n"+
		"Open persistent commands: %d. The cluster sends them, and they are now closed in %s.\n",
		report.String(), config.AdminKeyPath(m.Data), closedCount, m.Data)
	if err != nil {
		return err
	}
	if err := reportPausedSchedules(ctx, store.DatabasePath(m.Data), m.Data); err != nil {
		return err
	}
	usage, err := inspectSecretKeyUsage(ctx, store.DatabasePath(m.Data), m.Data)
	if usage.hasSecrets {
		_, err = fmt.Printf("Signing secrets and SAS keys are encrypted with %s. Give it to every node as %s.\n",
			usage.describeKey(), secretbox.KeyVariable)
	}
	return err
}
