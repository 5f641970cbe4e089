package server

import (
	"context"

	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport/httppoll"
	"github.com/twoway/twoway/mqttbridge/azure"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/lastseen"
	"github.com/twoway/twoway/mqttbridge/remote"
	"github.com/twoway/twoway/mqttbridge/thingsboard"
)

func (s *Server) initTransports(ctx context.Context) error {
	c := s.config
	stateOptions := devicestate.Options{
		Store: s.store, Devices: s.devices, Log: s.log,
		IsBridge: func(device *registry.Device) bool { return s.bridge.GetProfile(device).IsBridge() },
	}
	s.topology.configureDeviceState(&stateOptions)
	state, err := devicestate.Open(ctx, stateOptions)
	if err != nil {
		return err
	}
	s.deviceState = state
	s.addCleanup(state.Close)
	if c.MQTT.Addr != "" || s.mqttTLS != nil {
		options := broker.Options{
			Settings: c.MQTT.Settings, Bridge: s.bridge, DeviceState: state, Keys: s.keys, Store: s.store,
			Log: s.log, Preauth: s.preauth, Anonymous: s.anonymousKey, WebSocketCertificates: c.MQTT.TLS.WebSocketCertificates,
		}
		if c.MQTT.ProxyProtocol {
			options.TrustedProxies = c.TrustedProxies
		}
		s.configureEnrollment(&options)
		s.topology.configureBroker(&options)
		if options.Peers != nil {
			options.NodeID = s.nodeID
		}
		s.broker = newBroker(options)
		s.transports = append(s.transports, s.broker)
	}
	hasExternalBroker := c.Broker.URL != ""
	s.polls = httppoll.New(s.bridge, state)
	lastSeen := &lastseen.Transport{Bridge: s.bridge, State: state, HasExternalBroker: hasExternalBroker}
	s.transports = append(s.transports, s.polls, lastSeen)
	if hasExternalBroker {
		s.remote, err = remote.New(ctx, c.Broker, s.bridge, s.log)
		if err != nil {
			return err
		}
		s.transports = append(s.transports, s.remote)
	}
	return nil
}

// newBroker returns the bundled broker, with the device APIs of all supported vendors.
func newBroker(options broker.Options) *broker.Broker {
	azureHandler := azure.NewHandler(options.Bridge)
	options.LoginHandlers = []broker.LoginHandler{azureHandler}
	options.TopicHandlers = []broker.TopicHandler{
		thingsboard.NewHandler(thingsboard.Options{
			Settings: options.Settings, Bridge: options.Bridge, DeviceState: options.DeviceState,
		}),
		azureHandler,
	}
	return broker.New(options)
}
