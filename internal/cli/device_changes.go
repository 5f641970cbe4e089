package cli

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/client"
)

type deviceFlags struct {
	ID          string   `arg:""`
	Token       string   `placeholder:"TOKEN" help:"A token of your own."`
	Name        *string  `placeholder:"TEXT" help:"A display name."`
	Label       []string `sep:"none" placeholder:"NAME:VALUE" help:"Set a label; it may be repeated."`
	Profile     *string  `placeholder:"NAME" help:"The device's profile (native)."`
	Topic       *string  `placeholder:"TOPIC" help:"What its profile uses for {device}, if not the id."`
	MaxInFlight *int     `placeholder:"N" help:"Its own limit on commands in flight; 0 is the gateway's."`
	Disabled    *bool    `negatable:"enabled" help:"A disabled device cannot log in."`
	SASKey      []string `name:"sas-key" sep:"none" placeholder:"BASE64" group:"For Azure's devices:" help:"A key that signs its tokens; give it twice for two, or an empty value for none."`
	Gateway     *bool    `negatable:"" group:"For ThingsBoard's devices:" help:"The device is a gateway for other devices."`
	Via         *string  `placeholder:"ID" group:"For ThingsBoard's devices:" help:"The gateway device that it connects through."`
	UUID        *string  `name:"uuid" placeholder:"UUID" group:"For ThingsBoard's devices:" help:"Its id there."`
	Username    *string  `placeholder:"TEXT" group:"For ThingsBoard's devices:" help:"Of its MQTT basic credentials."`
	ClientID    *string  `placeholder:"TEXT" group:"For ThingsBoard's devices:" help:"Of its MQTT basic credentials."`
}

func (f *deviceFlags) buildChange() (client.DeviceChange, error) {
	change := client.DeviceChange{
		ID: f.ID, Token: f.Token, Name: f.Name, Profile: f.Profile, Topic: f.Topic, MaxInFlight: f.MaxInFlight,
		Labels:  map[string]*string{},
		Gateway: f.Gateway, Via: f.Via, UUID: f.UUID, Username: f.Username, ClientID: f.ClientID,
		Disabled: f.Disabled,
	}
	if f.SASKey != nil {
		change.SASKeys = new(slices.DeleteFunc(f.SASKey, func(key string) bool { return key == "" }))
	}
	labels, err := parseLabels(f.Label)
	for name, value := range labels {
		change.Labels[name] = &value
	}
	return change, err
}

type addDeviceCommand struct {
	deviceFlags `embed:""`
}

func (a *addDeviceCommand) Run(ctx context.Context, s *Session) error {
	change, err := a.buildChange()
	if err != nil {
		return err
	}
	plan, err := s.SaveDevices(ctx, []client.DeviceChange{change}, true)
	if err != nil {
		return err
	}
	if plan.Created == 0 {
		return newExitError(exitFailure, "device %q exists; change it with gateway devices set", a.ID)
	}
	// CreateOnly protects a device that has been registered since the dry run.
	body := bytes.NewReader(marshalJSONLine(change))
	saved, err := s.ImportDevicesWithOptions(
		withoutInterrupt(ctx), body, client.JSON, client.ImportOptions{CreateOnly: true})
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printToken(a.ID, saved.Tokens[a.ID])
}

type setDeviceCommand struct {
	deviceFlags `embed:""`
	Unlabel     []string `sep:"none" placeholder:"NAME" help:"Remove a label; it may be repeated."`
}

func (c *setDeviceCommand) Run(ctx context.Context, s *Session) error {
	change, err := c.buildChange()
	if err != nil {
		return err
	}
	for _, name := range c.Unlabel {
		change.Labels[name] = nil
	}
	device, err := s.UpdateDevice(withoutInterrupt(ctx), change)
	switch {
	case err != nil:
		return wrapChangeError(err)
	case device.Token != "": // the device previously authenticated by client id
		return s.printToken(c.ID, device.Token)
	}
	return s.printDevice(device)
}

type tokenCommand struct {
	ID    string   `arg:""`
	Grace duration `placeholder:"TIME" help:"How long the old token and its connections remain, such as 24h."`
}

func (c *tokenCommand) Run(ctx context.Context, s *Session) error {
	token, err := s.RotateToken(withoutInterrupt(ctx), c.ID, time.Duration(c.Grace))
	if err != nil {
		return wrapChangeError(err)
	}
	return s.printToken(c.ID, token)
}

func (s *Session) printToken(id, token string) error {
	if token == "" {
		return printValue(s, map[string]string{"id": id}, func(*table) { printStderr("Saved %s.", id) })
	}
	return s.printSecret("token", token, map[string]string{"id": id, "token": token})
}

type deleteDeviceCommand struct {
	ID string `arg:""`
}

func (c *deleteDeviceCommand) Run(ctx context.Context, s *Session) error {
	return s.printDeleted(c.ID, s.DeleteDevice(ctx, c.ID))
}
