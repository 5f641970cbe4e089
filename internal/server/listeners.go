package server

import (
	"context"
	"fmt"
	"net"
)

func (s *Server) startMQTT() error {
	settings := s.config.MQTT
	s.addCleanup(s.broker.Close)
	if err := s.broker.LoadState(context.Background()); err != nil {
		return err
	}
	if settings.Addr != "" {
		listener, err := s.openListener("--mqtt", settings.Addr)
		if err != nil {
			return err
		}
		s.addCloser(listener.Close)
		s.mqttAddress = listener.Addr().String()
		go s.broker.Serve(listener)
		if s.mqttTLS != nil && isNonLoopback(listener) {
			s.log.Warn("MQTT is open to the network without TLS too; remove mqtt.addr or --mqtt to close it",
				"address", s.mqttAddress)
		}
	}
	if s.mqttTLS != nil {
		listener, err := s.openListener("mqtt.tls.addr", settings.TLS.Addr)
		if err != nil {
			return err
		}
		s.addCloser(listener.Close)
		s.mqttsAddress = listener.Addr().String()
		go s.broker.ServeTLS(listener, s.mqttTLS)
		if s.hasWebSocket() && s.httpTLS == nil && isNonLoopback(s.httpListener) {
			s.log.Warn("MQTT is open to the network without TLS too, over WebSocket; "+
				"set http.tls, or mqtt.webSocket to false", "address", s.HTTPAddress())
		}
	}
	return nil
}

func isNonLoopback(listener net.Listener) bool {
	return !listener.Addr().(*net.TCPAddr).IP.IsLoopback()
}

// openListener listens on address. Its error names setting, which is the flag or config key of that address.
func (s *Server) openListener(setting, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; pick another address with %s", err, setting)
	}
	return s.preauth.WrapListener(listener), nil
}
