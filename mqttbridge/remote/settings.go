package remote

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/tlsconfig"
)

// Settings are the broker section of the config.
type Settings struct {
	URL          string        `json:"url"`
	Username     string        `json:"username"`
	PasswordFile string        `json:"passwordFile"`
	ClientID     string        `json:"clientId"`
	CA           string        `json:"ca"`
	Cert         string        `json:"cert"`
	Key          string        `json:"key"`
	ALPN         []string      `json:"alpn"`
	QoS          int           `json:"qos" oneof:"0 1"`
	Version      string        `json:"version" oneof:"auto 5 3.1.1"`
	Timeout      time.Duration `json:"timeout"`                // for each request and each write to the broker
	MaxPacket    int           `json:"maxPacket" unit:"bytes"` // zero to use the announced limit, or to probe it
	MaxUnsent    int           `json:"maxUnsent" min:"1" unit:"bytes"`
	// MaxTracedPacket is the size up to which a command carries its trace context.
	MaxTracedPacket int `json:"maxTracedPacket" unit:"bytes"`
	// SettleTime is the config's presence.settleTime.
	SettleTime time.Duration `json:"-"`
}

// DefaultSettings returns the defaults, which have no URL.
func DefaultSettings() Settings {
	return Settings{
		Version: autoVersion, Timeout: 10 * time.Second, MaxUnsent: 256 << 20, MaxTracedPacket: safePacketBytes,
		SettleTime: time.Second,
	}
}

const (
	autoVersion = "auto"
	version5    = "5"
	version311  = "3.1.1"
)

const maxALPNBytes = 255

var defaultPorts = map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}

// An endpoint is Settings with the files read. It is loaded for each connection, so a changed password or certificate
// needs no restart.
type endpoint struct {
	url                *url.URL // without the credentials
	username, password string
	tls                *tls.Config
}

// ParseURL checks a broker's URL. Its errors never repeat the text, which may hold a password.
func ParseURL(text string) (*url.URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || defaultPorts[parsed.Scheme] == "" || parsed.Hostname() == "" {
		return nil, errors.New("the URL must look like mqtt://host:1883, with the scheme mqtt, mqtts, ws or wss")
	}
	return parsed, nil
}

// Check reads the files that the settings name, without connecting.
func (s *Settings) Check() error {
	_, err := s.loadEndpoint()
	return err
}

func (s *Settings) loadEndpoint() (*endpoint, error) {
	address, err := ParseURL(s.URL)
	if err != nil {
		return nil, fmt.Errorf("broker.url: %w", err)
	}
	e := &endpoint{url: address, username: cmp.Or(s.Username, address.User.Username())}
	e.password, _ = address.User.Password()
	address.User = nil
	if s.PasswordFile != "" {
		text, err := os.ReadFile(s.PasswordFile)
		if err != nil {
			return nil, fmt.Errorf("broker.passwordFile: %w", err)
		}
		e.password = strings.TrimRight(strings.TrimPrefix(string(text), "\uFEFF"), "\r\n")
	}
	switch {
	case address.Scheme == "mqtts" || address.Scheme == "wss":
		e.tls, err = s.loadTLSConfig(address.Hostname())
	case s.CA+s.Cert+s.Key != "":
		err = errors.New("broker.ca, cert and key need an mqtts:// or wss:// URL; this one would not be encrypted")
	case len(s.ALPN) > 0:
		err = errors.New("broker.alpn needs an mqtts:// or wss:// URL")
	}
	return e, err
}

func (s *Settings) loadTLSConfig(host string) (*tls.Config, error) {
	config, err := tlsconfig.Client(tlsconfig.File{Setting: "broker.ca", Path: s.CA},
		tlsconfig.File{Setting: "broker.cert", Path: s.Cert}, tlsconfig.File{Setting: "broker.key", Path: s.Key})
	if err != nil {
		return nil, err
	}
	for _, protocol := range s.ALPN {
		if protocol == "" || len(protocol) > maxALPNBytes {
			return nil, fmt.Errorf("broker.alpn: each protocol name must have 1 to %d bytes", maxALPNBytes)
		}
	}
	config.ServerName = host
	config.NextProtos = s.ALPN
	return config, nil
}
