package main

import (
	"context"
	"fmt"

	"github.com/twoway/twoway/client"
	"github.com/twoway/twoway/internal/cli"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/simdevice"
)

// simulatedLabel marks the devices whose tokens a later run may replace.
const simulatedLabel = "simulated"

func (s *simCommand) registerDevices(ctx context.Context, deps *cli.Dependencies, configs []simdevice.Config) error {
	gateway, err := s.NewClient(deps)
	if err != nil {
		return err
	}
	defer gateway.Close()
	changes := make([]client.DeviceChange, len(configs))
	ids := map[string]bool{}
	for i, c := range configs {
		changes[i] = client.DeviceChange{
			ID: c.ID, Token: c.Token, Profile: &c.Profile, Labels: map[string]*string{simulatedLabel: new("true")},
		}
		if c.Profile == registry.AzureProfile {
			changes[i].Token = ""
			changes[i].SASKeys = &[]string{c.Token}
		}
		ids[c.ID] = true
	}
	for stored, err := range gateway.Devices(ctx, client.DeviceFilter{PageSize: 10_000}) {
		if err != nil {
			return err
		}
		if ids[stored.ID] && stored.Labels[simulatedLabel] != "true" {
			return fmt.Errorf("device %q exists and is not simulated, and a new token would lock it out; pick another --prefix",
				stored.ID)
		}
	}
	_, err = gateway.SaveDevices(ctx, changes, false)
	return err
}
