package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/server"
	"github.com/twoway/twoway/simdevice"
)

// The demo has a fleet of thermostats for jobs, on the floors of one site.
const (
	demoFloorCount      = 4
	demoDevicesPerFloor = 10
)

type demoDevice struct {
	simdevice.Config
	labels    map[string]*string
	isOffline bool
}

// listDemoDevices returns one device of each model, and the fleet. The faulty devices are late in the order of ids, so
// that the first stages of a job succeed.
func listDemoDevices() (devices []demoDevice) {
	for modelName, newModel := range modelConstructors {
		devices = append(devices, demoDevice{
			Config: simdevice.Config{ID: modelName + "-1", Model: newModel()},
			labels: map[string]*string{"site": new("berlin")},
		})
	}
	for floor := 1; floor <= demoFloorCount; floor++ {
		for room := 1; room <= demoDevicesPerFloor; room++ {
			device := demoDevice{
				Config: simdevice.Config{
					ID: fmt.Sprintf("room-%d%02d", floor, room), Model: simdevice.NewThermostat(),
					Latency: 300 * time.Millisecond, Jitter: 1500 * time.Millisecond,
				},
				labels: map[string]*string{"site": new("hamburg"), "floor": new(fmt.Sprint(floor))},
			}
			switch device.ID {
			case "room-304", "room-407":
				device.ErrorRate = 1
			case "room-309":
				device.DropRate = 1
			case "room-410":
				device.isOffline = true
			}
			devices = append(devices, device)
		}
	}
	return devices
}

// startDemoDevices registers and connects the demo's devices. The caller closes the result, also after an error.
func startDemoDevices(ctx context.Context, g *server.Server) (started []*simdevice.Device, err error) {
	for _, device := range listDemoDevices() {
		device.Broker = "mqtt://" + g.MQTTAddress()
		device.Token = auth.NewSecret()
		device.QoS = 1
		change := registry.DeviceChange{ID: device.ID, Token: &device.Token, Labels: device.labels}
		if err := g.Devices().Create(ctx, change); err != nil {
			return started, err
		}
		if device.isOffline {
			continue
		}
		running, err := simdevice.Start(ctx, device.Config)
		if err != nil {
			return started, err
		}
		started = append(started, running)
	}
	return started, nil
}
