package mqttbridge

import (
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// protocols implements transport.Protocols with each device's profile.
type protocols struct{ profiles *profile.Set }

func (s protocols) Describe(device *registry.Device) rpc.Device {
	p := s.profiles.Get(device.Profile)
	target := rpc.Device{ID: device.ID, MaxInFlight: device.MaxInFlight, Pause: p.Pause()}
	if target.Pause > 0 {
		target.Matcher = p
	}
	return target
}

func (s protocols) Check(device *registry.Device, request *rpc.Request) error {
	if device.Profile == registry.DefaultProfile && !request.IsBinary {
		return nil // it can express any JSON request
	}
	_, err := s.profiles.Get(device.Profile).Encode(device.TopicName(), request, "1", true)
	return err
}

func (s protocols) RequiresLocalConnection(device *registry.Device) bool {
	return s.profiles.Get(device.Profile).PerConnection
}
