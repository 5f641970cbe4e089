package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/cli"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/remote"
	"github.com/twoway/twoway/simdevice"
)

type simCommand struct {
	Broker    string        `placeholder:"URL" default:"mqtt://${mqtt}" help:"The broker to connect to, with user:password@ if it needs them (mqtt://${mqtt})."`
	Count     int           `default:"1" help:"How many devices to run."`
	Prefix    string        `default:"sim-" help:"Their ids are this and a number from 1."`
	Profile   string        `default:"native" enum:"${profiles}" help:"Their profile: ${profiles}."`
	Model     string        `default:"lamp" enum:"lamp,thermostat,meter,valve" help:"Their model: lamp, thermostat, meter or valve."`
	Token     string        `help:"Their token, in which {id} stands for the id; for azure, a SAS key. --register makes random ones without it."`
	QoS       byte          `name:"qos" default:"1" enum:"0,1" help:"The QoS of their subscriptions and replies."`
	Latency   time.Duration `help:"How long each reply takes, such as 50ms."`
	Jitter    time.Duration `help:"Up to how much longer it takes."`
	ErrorRate float64       `help:"The fraction of commands that fail, from 0 to 1."`
	DropRate  float64       `help:"The fraction of commands that get no reply, from 0 to 1."`
	Reconnect time.Duration `aliases:"reconnects" help:"The mean time between reconnects of each device, such as 30s."`
	Events    time.Duration `help:"The mean time between button events of each Tasmota or Zigbee device."`
	Renew     time.Duration `help:"The time between token renewals of each azure device (45m)."`
	Register  bool          `help:"Register the devices with the gateway first."`

	cli.Connection `embed:""`
}

func (s *simCommand) Validate() error {
	_, err := remote.ParseURL(s.Broker)
	switch {
	case err != nil:
		return fmt.Errorf("--broker: %w", err)
	case s.Count < 1:
		return errors.New("--count must be 1 or more")
	case !(min(s.ErrorRate, s.DropRate) >= 0) || max(s.ErrorRate, s.DropRate) > 1:
		return errors.New("--error-rate and --drop-rate are fractions from 0 to 1")
	case min(s.Latency, s.Jitter, s.Reconnect, s.Events, s.Renew) < 0:
		return errors.New("--latency, --jitter, --reconnect, --events and --renew may not be negative")
	}
	if err := registry.CheckID(s.Prefix + "1"); err != nil {
		return fmt.Errorf("--prefix: %w", err)
	}
	return nil
}

var modelConstructors = map[string]func() simdevice.Model{
	"lamp": simdevice.NewLamp, "thermostat": simdevice.NewThermostat, "meter": simdevice.NewMeter,
	"valve": simdevice.NewValve,
}

func (s *simCommand) generateToken() string {
	if s.Profile == registry.AzureProfile {
		return base64.StdEncoding.EncodeToString([]byte(auth.NewSecret()))
	}
	return auth.NewSecret()
}

func (s *simCommand) Run(ctx context.Context, deps *cli.Dependencies) error {
	configs := make([]simdevice.Config, s.Count)
	for i := range configs {
		id := fmt.Sprint(s.Prefix, i+1)
		configs[i] = simdevice.Config{
			Broker: s.Broker, ID: id, Token: strings.ReplaceAll(s.Token, "{id}", id), Profile: s.Profile,
			Model: modelConstructors[s.Model](), QoS: s.QoS,
			Latency: s.Latency, Jitter: s.Jitter, ErrorRate: s.ErrorRate, DropRate: s.DropRate, Reconnect: s.Reconnect,
			EventInterval: s.Events, RenewalInterval: s.Renew,
		}
		if s.Register && s.Token == "" {
			configs[i].Token = s.generateToken()
		}
	}
	if s.Register {
		if err := s.registerDevices(ctx, deps, configs); err != nil {
			return fmt.Errorf("--register: %w", err)
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	starting, startCtx := errgroup.WithContext(ctx)
	starting.SetLimit(64)
	for _, config := range configs {
		starting.Go(func() error {
			device, err := simdevice.Start(startCtx, config)
			if err == nil {
				running.Go(func() {
					<-ctx.Done()
					device.Close()
				})
			}
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		return fmt.Errorf("%w (the bundled broker needs --register or --token)", err)
	}
	fmt.Printf("%d simulated %s devices are online: %s to %s. Ctrl-C stops them.\n",
		s.Count, s.Profile, configs[0].ID, configs[s.Count-1].ID)
	<-ctx.Done()
	return nil
}
