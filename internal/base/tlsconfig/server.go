// Package tlsconfig builds TLS configurations from PEM files. A server's can be reloaded while connections stay open.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

// Settings name PEM files, under http.tls and mqtt.tls in the config.
type Settings struct {
	Cert     string `json:"cert"`
	Key      string `json:"key"`
	ClientCA string `json:"clientCA"`
}

// Enabled reports whether any TLS file is configured.
func (s Settings) Enabled() bool { return s != Settings{} }

// Check returns an error if the files cannot be loaded or the certificate has expired.
func (s Settings) Check() error {
	_, err := s.load()
	return err
}

func (s Settings) load() (*tls.Config, error) {
	if s.Cert == "" || s.Key == "" {
		return nil, errors.New("TLS needs both cert and key")
	}
	pair, err := tls.LoadX509KeyPair(s.Cert, s.Key)
	if err != nil {
		return nil, fmt.Errorf("cert %s and key %s: %w", s.Cert, s.Key, err)
	}
	if expiry := pair.Leaf.NotAfter; time.Now().After(expiry) {
		return nil, fmt.Errorf("cert %s expired at %s", s.Cert, expiry.Format(time.RFC3339))
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if s.ClientCA != "" {
		config.ClientCAs, err = loadCertPool(s.ClientCA)
		if err != nil {
			return nil, fmt.Errorf("clientCA: %w", err)
		}
	}
	return config, nil
}

// loadCertPool reads a file of CA certificates.
func loadCertPool(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// Server is the reloadable TLS configuration of one listener.
type Server struct {
	Settings
	ClientAuth tls.ClientAuthType // if there is a ClientCA
	Protocols  []string           // for ALPN

	current atomic.Pointer[tls.Config]
}

// Load reads the files, and returns the certificate's expiry time. After an error, the previous configuration stays in
// use.
func (s *Server) Load() (expiry time.Time, err error) {
	config, err := s.load()
	if err != nil {
		return expiry, err
	}
	config.NextProtos = s.Protocols
	if config.ClientCAs != nil {
		config.ClientAuth = s.ClientAuth
	}
	s.current.Store(config)
	return config.Certificates[0].Leaf.NotAfter, nil
}

// Config returns a configuration that uses the latest successful Load for each handshake.
func (s *Server) Config() *tls.Config {
	getConfig := func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.current.Load(), nil }
	return &tls.Config{GetConfigForClient: getConfig}
}
