package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/twoway/twoway/client"
)

type keysCommand struct {
	List   listKeysCommand  `cmd:"" default:"withargs" help:"List the keys, without their secrets."`
	Create createKeyCommand `cmd:"" aliases:"add" help:"Create a key, and print its secret."`
	Set    setKeyCommand    `cmd:"" help:"Change a key's role, scope, limits or expiry."`
	Rotate rotateKeyCommand `cmd:"" help:"Give a key a new secret, and print it. The old one stops working, at once or after --grace."`
	Usage  keyUsageCommand  `cmd:"" help:"Count what deleting a key would cancel."`
	Delete deleteKeyCommand `cmd:"" help:"Revoke a key."`
	Flags  `embed:""`
}

func (*keysCommand) Help() string {
	return `Examples:

    gateway keys create app --role caller --devices 'pump-*' --methods 'get*,start' --rate 50
    gateway keys create berlin --role caller --label site:berlin
    gateway keys create prometheus --role viewer > prometheus.key
    gateway keys set app --devices 'pump-1*' --expires-at +90d
    gateway keys rotate app --grace 1h > app.key`
}

type listKeysCommand struct{}

func (listKeysCommand) Run(ctx context.Context, s *Session) error {
	keys, err := s.Keys(ctx)
	if err != nil {
		return err
	}
	return printValue(s, map[string][]client.Key{"keys": keys}, func(t *table) { addKeyRows(t, keys...) })
}

func addKeyRows(t *table, keys ...client.Key) {
	t.addRow("NAME", "ROLE", "DEVICES", "METHODS", "RATE", "MAX IN FLIGHT", "EXPIRES", "GRACE ENDS", "LABELS", "SAS")
	for _, key := range keys {
		t.addRow(key.Name, string(key.Role), formatScope(key.Devices), formatScope(key.Methods), formatNonZero(key.Rate),
			formatNonZero(key.MaxInFlight), formatTime(key.ExpiresAt), formatTime(key.GraceEndsAt), formatLabels(key.Labels),
			formatNonZero(key.SAS))
	}
}

func formatScope(scope []string) string {
	switch {
	case scope == nil:
		return "(all)"
	case len(scope) == 0:
		return "(none)"
	}
	return strings.Join(scope, ",")
}

type createKeyCommand struct {
	Name        string    `arg:""`
	Role        string    `required:"" enum:"admin,caller,viewer,provisioner" placeholder:"ROLE" help:"admin, caller, viewer or provisioner."`
	Devices     []string  `sep:"none" placeholder:"PATTERNS" help:"The devices that it reaches, with commas between and * for any text. Left out is all, and an empty value none."`
	Label       []string  `sep:"none" placeholder:"NAME:VALUE" help:"Only the devices that have this label; if repeated, all of them."`
	Methods     []string  `sep:"none" placeholder:"PATTERNS" help:"Likewise, the methods."`
	Rate        float64   `placeholder:"N" help:"Calls a second."`
	MaxInFlight int       `placeholder:"N" help:"Calls open at once."`
	ExpiresAt   timestamp `placeholder:"TIME" help:"When it is revoked: an RFC 3339 time, or an offset such as +90d."`
	SAS         bool      `name:"sas" help:"Also print a connection string for Azure's service SDKs, on a second line."`
}

func (c *createKeyCommand) Run(ctx context.Context, s *Session) error {
	labels, err := parseLabelScope(c.Label)
	if err != nil {
		return err
	}
	credentials, err := s.CreateKeyCredentials(withoutInterrupt(ctx), client.Key{
		Name: c.Name, Role: client.Role(c.Role), Devices: parseScope(c.Devices), Methods: parseScope(c.Methods), Rate: c.Rate,
		MaxInFlight: c.MaxInFlight, ExpiresAt: c.ExpiresAt.value, Labels: labels, SAS: c.SAS,
	})
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printKeyCredentials(c.Name, credentials)
}

func (s *Session) printKeyCredentials(name string, credentials *client.KeyCredentials) error {
	fields := map[string]string{"name": name, "key": credentials.Secret}
	if credentials.ConnectionString == "" {
		return s.printSecret("key", credentials.Secret, fields)
	}
	fields["connectionString"] = credentials.ConnectionString
	return s.printSecret("key, with its connection string,", credentials.Secret+"\n"+credentials.ConnectionString, fields)
}

// parseScope returns nil (allow all) only if the flag was omitted. An empty value gives an empty scope (allow none).
func parseScope(flags []string) []string {
	if len(flags) == 0 {
		return nil
	}
	scope := []string{}
	for pattern := range strings.SplitSeq(strings.Join(flags, ","), ",") {
		pattern = strings.TrimSpace(pattern)
		if pattern != "" {
			scope = append(scope, pattern)
		}
	}
	return scope
}

// parseLabelScope returns nil (allow all) if the flag was omitted.
func parseLabelScope(flags []string) (map[string]string, error) {
	if len(flags) == 0 {
		return nil, nil
	}
	return parseLabels(flags)
}

type deleteKeyCommand struct {
	Name string `arg:""`
}

func (c *deleteKeyCommand) Run(ctx context.Context, s *Session) error {
	return s.printDeleted(c.Name, s.DeleteKey(ctx, c.Name))
}

type keyUsageCommand struct {
	Name string `arg:""`
}

func (c *keyUsageCommand) Run(ctx context.Context, s *Session) error {
	usage, err := s.KeyUsage(ctx, c.Name)
	if err != nil {
		return err
	}
	return printValue(s, usage, func(t *table) {
		t.addField("persistent commands", strconv.Itoa(usage.Commands))
		t.addField("their devices", strconv.Itoa(usage.Devices))
		t.addField("open jobs", strconv.Itoa(usage.Jobs))
		t.addField("active schedules", strconv.Itoa(usage.Schedules))
	})
}
