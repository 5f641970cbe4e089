package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/twoway/twoway/internal/config"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/tracing"
)

type checkCommand struct {
	settingFlags `embed:""`
}

func (*checkCommand) Help() string {
	return `It reads the files that the settings name, but connects to nothing and changes nothing.

Example:

    gateway check --config gateway.yaml`
}

func (cmd *checkCommand) Run() error {
	c, warnings, err := cmd.loadConfig()
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "gateway: warning:", warning)
	}
	keySource, err := describeAdminKeySource(c)
	if c.Broker.URL != "" {
		err = errors.Join(err, c.Broker.Check())
	}
	err = errors.Join(err, tracing.CheckEnvironment())
	if c.Database != "" {
		err = errors.Join(err, store.CheckURL(c.Database))
	}
	if err != nil {
		return err
	}
	settings, err := c.Describe()
	if err != nil {
		return err
	}
	_, err = fmt.Printf("# These settings are valid. The admin key %s.\n%s", keySource, settings)
	return err
}

func describeAdminKeySource(c *config.Config) (string, error) {
	if c.APIKey != "" {
		return "is in GATEWAY_API_KEY", nil
	}
	_, err := config.ReadAdminKey(c.Data)
	if errors.Is(err, fs.ErrNotExist) {
		return "will be generated at the first start", nil
	}
	return "is in admin.key in the data directory", err
}
