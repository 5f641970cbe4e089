package main

import (
	"context"
	"errors"
	"os"

	"github.com/twoway/twoway/internal/config"
	"github.com/twoway/twoway/internal/server"
)

// settingFlags are the flags that serve and check share.
type settingFlags struct {
	Config    string  `placeholder:"FILE" env:"GATEWAY_CONFIG" predictor:"file" help:"A YAML file of settings; configs/gateway.yaml lists them all."`
	HTTP      *string `placeholder:"ADDR" help:"The listen address for HTTP callers (${http})."`
	MQTT      *string `placeholder:"ADDR" help:"The listen address of the bundled broker (${mqtt}; off with --broker unless given)."`
	Data      *string `placeholder:"DIR" predictor:"directory" help:"The data directory (${data})."`
	Broker    *string `placeholder:"URL" help:"An external broker: mqtt://, mqtts://, ws:// or wss://."`
	BrokerQoS *string `name:"broker-qos" placeholder:"N" help:"The QoS of commands on the external broker: 0 (the default) or 1."`
	Redis     *string `placeholder:"URL" help:"With --database, join a cluster: redis:// or rediss://."`
	Database  *string `placeholder:"URL" help:"The cluster's PostgreSQL: postgres://."`
}

func (s *settingFlags) loadConfig() (c *config.Config, warnings []string, err error) {
	sources := config.Sources{File: s.Config, Environment: os.Environ()}
	for _, flag := range []struct {
		name, setting string
		value         *string
	}{
		{"--http", "http", s.HTTP}, {"--mqtt", "mqtt", s.MQTT}, {"--data", "data", s.Data},
		{"--broker", "broker", s.Broker}, {"--broker-qos", "broker.qos", s.BrokerQoS},
		{"--redis", "redis", s.Redis}, {"--database", "database", s.Database},
	} {
		if flag.value != nil {
			sources.Flags = append(sources.Flags, config.Flag{Name: flag.name, Setting: flag.setting, Value: *flag.value})
		}
	}
	return config.Load(sources)
}

type serveCommand struct {
	settingFlags `embed:""`
}

func (s *serveCommand) Run(ctx context.Context) error {
	c, warnings, err := s.loadConfig()
	if err != nil {
		return err
	}
	log, drainLog := newLogger(c)
	defer drainLog()
	for _, warning := range warnings {
		log.Warn("ignored a variable", "reason", warning)
	}
	gateway, err := server.Start(ctx, server.Options{Config: c, Log: log, Version: readVersion()})
	if err != nil {
		return err
	}
	tuneGC(gateway.CountCalls)
	gateway.StartHTTP()
	return errors.Join(gateway.Wait(ctx), gateway.Close())
}
