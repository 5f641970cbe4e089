package cli

import (
	"context"
	"time"

	"github.com/twoway/twoway/client"
)

type setKeyCommand struct {
	Name        string       `arg:""`
	Role        *client.Role `placeholder:"ROLE" help:"Its new role."`
	Devices     []string     `sep:"none" xor:"devices" placeholder:"PATTERNS" help:"Replace the devices that it reaches; an empty value is none."`
	AllDevices  bool         `xor:"devices" help:"Remove the scope of devices."`
	Methods     []string     `sep:"none" xor:"methods" placeholder:"PATTERNS" help:"Replace the methods that it reaches; an empty value is none."`
	Label       []string     `sep:"none" xor:"labels" placeholder:"NAME:VALUE" help:"Replace the labels that its devices must have; it may be repeated."`
	AnyLabels   bool         `xor:"labels" help:"Remove the scope of labels."`
	AllMethods  bool         `xor:"methods" help:"Remove the scope of methods."`
	Rate        *float64     `placeholder:"N" help:"Calls a second; 0 is no limit."`
	MaxInFlight *int         `placeholder:"N" help:"Calls open at once; 0 is no limit."`
	ExpiresAt   timestamp    `xor:"expiry" placeholder:"TIME" help:"When it is revoked: an RFC 3339 time, or an offset such as +90d."`
	NoExpiry    bool         `xor:"expiry" help:"Remove the expiry."`
}

func (c *setKeyCommand) Run(ctx context.Context, s *Session) error {
	change := client.KeyChange{
		Role: c.Role, Rate: c.Rate, MaxInFlight: c.MaxInFlight,
		Devices: parseScopeChange(c.Devices, c.AllDevices), Methods: parseScopeChange(c.Methods, c.AllMethods),
	}
	labels, err := parseLabelScope(c.Label)
	if err != nil {
		return err
	}
	if labels != nil || c.AnyLabels {
		change.Labels = &labels
	}
	if c.NoExpiry || !c.ExpiresAt.value.IsZero() {
		change.ExpiresAt = &c.ExpiresAt.value
	}
	key, err := s.UpdateKey(ctx, c.Name, change)
	if err != nil {
		return wrapChangeError(err)
	}
	return printValue(s, key, func(t *table) { addKeyRows(t, *key) })
}

// parseScopeChange returns nil if the scope stays as it is.
func parseScopeChange(flags []string, isRemoved bool) *[]string {
	if len(flags) == 0 && !isRemoved {
		return nil
	}
	return new(parseScope(flags))
}

type rotateKeyCommand struct {
	Name  string   `arg:""`
	Grace duration `placeholder:"TIME" help:"How long the old secret still works, such as 1h."`
}

func (c *rotateKeyCommand) Run(ctx context.Context, s *Session) error {
	credentials, err := s.RotateKeyCredentials(withoutInterrupt(ctx), c.Name, time.Duration(c.Grace))
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printKeyCredentials(c.Name, credentials)
}
