package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/loopback"
	"github.com/twoway/twoway/internal/config"
	"github.com/twoway/twoway/internal/server"
)

type demoCommand struct {
	HTTP string `placeholder:"ADDR" default:"${http}" help:"The listen address for HTTP callers (${http})."`
	MQTT string `placeholder:"ADDR" default:"${mqtt}" help:"The listen address for MQTT devices (${mqtt})."`
}

const demoBanner = `Twoway is running with simulated devices. In another terminal, try:

  curl %[1]s/twoway/lamp-1 -d '{"method":"echo","params":{"on":true}}'
  curl %[1]s/twoway/lamp-1 -d '{"method":"toggle"}'
  curl %[1]s/twoway/thermostat-1 -d '{"method":"set","params":{"target":21.5}}'
  curl %[1]s/twoway/meter-1 -d '{"method":"get"}'
  curl -N -H 'Accept: text/event-stream' %[1]s/twoway/valve-1 -d '{"method":"open"}'
  curl %[1]s/twoway/lamp-1 -d '{"method":"sleep","params":{"ms":2000},"timeout":"1s"}'
  curl %[1]s/devices/lamp-1

The console is at %[1]s. For a job in stages, use the 40 thermostats with the label
site:hamburg, the method set and the params {"target":20}. Two fail, one never replies and one is offline.

Its MQTT broker is at %[2]s. Nothing is kept. Ctrl-C stops it.
`

func (d *demoCommand) Run(ctx context.Context) (err error) {
	c := config.Default()
	c.Log.Level = "warn"
	c.APIKey = auth.NewKeySecret()
	c.HTTP.Addr, err = resolveLoopbackAddress("--http", d.HTTP)
	if err != nil {
		return err
	}
	c.MQTT.Addr, err = resolveLoopbackAddress("--mqtt", d.MQTT)
	if err != nil {
		return err
	}
	c.Data, err = os.MkdirTemp("", "twoway-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(c.Data)) }()
	log, drainLog := newLogger(c)
	defer drainLog()
	g, err := server.Start(ctx, server.Options{Config: c, Log: log, Version: readVersion(), AuthDisabled: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	devices, err := startDemoDevices(ctx, g)
	for _, device := range devices {
		defer device.Close()
	}
	if err != nil {
		return err
	}
	g.StartHTTP()
	fmt.Printf(demoBanner, "http://"+g.HTTPAddress(), g.MQTTAddress())
	return g.Wait(ctx)
}

// resolveLoopbackAddress maps an empty host to 127.0.0.1 and rejects any other address that is not loopback, because
// the demo has no authentication.
func resolveLoopbackAddress(flag, address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	switch {
	case err == nil && host == "":
		return net.JoinHostPort("127.0.0.1", port), nil
	case err == nil && loopback.IsHost(host):
		return address, nil
	}
	return "", fmt.Errorf("%s: the demo has no key, so it listens only on a loopback address such as 127.0.0.1:8080; "+
		"use gateway serve for %q", flag, address)
}
