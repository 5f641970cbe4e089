// Package config loads the gateway's settings. In order of precedence, they come from flags, GATEWAY_* environment
// variables, the YAML file and the defaults.
package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/base/setting"
	"github.com/twoway/twoway/internal/base/tlsconfig"
	"github.com/twoway/twoway/internal/calls"
	"github.com/twoway/twoway/internal/endpoint"
	"github.com/twoway/twoway/internal/enrollment"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/inbound"
	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/schedules"
	"github.com/twoway/twoway/internal/sso"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/internal/webhook"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/mqttbridge/remote"
	"github.com/twoway/twoway/rpc"
)

// Config holds all settings. Each package declares the struct for its own section.
type Config struct {
	HTTP struct {
		Addr string             `json:"addr"`
		TLS  tlsconfig.Settings `json:"tls"`
		httpio.Settings
	} `json:"http"`
	MQTT struct {
		Addr string `json:"addr"` // empty if there is no port without TLS
		TLS  struct {
			Addr string `json:"addr"`
			tlsconfig.Settings
			AutoRegister          bool `json:"autoRegister"`
			WebSocketCertificates bool `json:"webSocketCertificates"`
		} `json:"tls"`
		WebSocket     bool `json:"webSocket"`
		ProxyProtocol bool `json:"proxyProtocol"`
		broker.Settings
	} `json:"mqtt"`
	Broker   remote.Settings `json:"broker"`
	Presence struct {
		SettleTime time.Duration `json:"settleTime"`
	} `json:"presence"`
	Data                    string              `json:"data"`
	Redis                   string              `json:"redis"`
	Database                string              `json:"database"`
	Node                    string              `json:"node"`
	Limits                  rpc.Limits          `json:"limits"`
	Calls                   calls.Timeouts      `json:"calls"`
	Persistent              outbox.Settings     `json:"persistent"`
	Jobs                    jobs.Settings       `json:"jobs"`
	Schedules               schedules.Settings  `json:"schedules"`
	Enrollment              enrollment.Settings `json:"enrollment"`
	Records                 record.Settings     `json:"records"`
	Events                  events.Settings     `json:"events"`
	History                 history.Settings    `json:"history"`
	Endpoints               endpoint.Settings   `json:"endpoints"`
	Webhooks                webhook.Settings    `json:"webhooks"`
	Inbound                 inbound.Settings    `json:"inbound"`
	Audit                   audit.Settings      `json:"audit"`
	OIDC                    sso.Settings        `json:"oidc"`
	Sizes                   httpio.Sizes        `json:"sizes"`
	MaxUnauthenticatedConns int                 `json:"maxStrangers" min:"1"`
	TrustedProxies          []netip.Prefix      `json:"trustedProxies"`
	ShutdownGrace           time.Duration       `json:"shutdownGrace"`
	Log                     struct {
		Level  string `json:"level" oneof:"debug info warn error"`
		Format string `json:"format" oneof:"text json"`
	} `json:"log"`

	Profiles  *profile.Set      `json:"-"`
	Routes    []transport.Route `json:"-"`
	APIKey    string            `json:"-"` // only from the environment, so that a shared file cannot leak it
	SecretKey *secretbox.Key    `json:"-"` // likewise; nil if it is not set
}

// The defaults that commands other than serve also need.
const (
	DefaultHTTP = "127.0.0.1:8080"
	DefaultMQTT = "127.0.0.1:1883"
	DefaultData = "./data"
)

const defaultMQTTS = "127.0.0.1:8883"

// Default returns the default settings. MQTT.Addr stays empty, because Load derives it from other settings.
func Default() *Config {
	c := &Config{
		Broker: remote.DefaultSettings(), Data: DefaultData, Limits: rpc.DefaultLimits(),
		Persistent: outbox.DefaultSettings(), Records: record.DefaultSettings(), Events: events.DefaultSettings(),
		Calls: calls.DefaultTimeouts(), Sizes: httpio.DefaultSizes(), MaxUnauthenticatedConns: 10_000,
		ShutdownGrace: 20 * time.Second, Profiles: profile.BuiltIn(), History: history.DefaultSettings(),
		Endpoints: endpoint.DefaultSettings(), Webhooks: webhook.DefaultSettings(), Inbound: inbound.DefaultSettings(),
		Enrollment: enrollment.DefaultSettings(), Jobs: jobs.DefaultSettings(), Schedules: schedules.DefaultSettings(),
		OIDC: sso.DefaultSettings(),
	}
	c.HTTP.Addr = DefaultHTTP
	c.HTTP.Settings = httpio.DefaultSettings()
	c.MQTT.Settings = broker.DefaultSettings()
	c.MQTT.WebSocket = true
	c.Presence.SettleTime = c.Broker.SettleTime
	c.Log.Level = "info"
	c.Log.Format = "text"
	return c
}

// aliases map a section name to its main setting, so that http: 0.0.0.0:8080 sets http.addr.
var aliases = map[string]string{"http": "http.addr", "mqtt": "mqtt.addr", "broker": "broker.url"}

// Flag is a setting given on the command line.
type Flag struct{ Name, Setting, Value string }

// Sources are the inputs of Load.
type Sources struct {
	File        string // none if empty
	Environment []string
	Flags       []Flag
}

// Load returns the settings, and warnings about variables that it has ignored.
func Load(sources Sources) (c *Config, warnings []string, err error) {
	c = Default()
	l := &loader{Config: c, fields: setting.NewFieldSet(c), origins: map[string]string{}}
	if sources.File != "" {
		if err := l.loadFile(sources.File); err != nil {
			return nil, nil, err
		}
	}
	warnings, err = l.loadEnvironment(sources.Environment)
	if err != nil {
		return nil, nil, err
	}
	for _, flag := range sources.Flags {
		if err := l.set(flag.Name, flag.Setting, flag.Value); err != nil {
			return nil, nil, err
		}
	}
	err = l.validate()
	c.resolveMQTTAddresses()
	c.Broker.SettleTime = c.Presence.SettleTime
	return c, warnings, err
}

// resolveMQTTAddresses sets the default MQTT address. With TLS enabled, a plaintext listener remains only if both
// mqtt.addr and mqtt.tls.addr are set.
func (c *Config) resolveMQTTAddresses() {
	switch mqtt := &c.MQTT; {
	case mqtt.TLS.Enabled() && mqtt.TLS.Addr == "":
		mqtt.TLS.Addr = cmp.Or(mqtt.Addr, defaultMQTTS)
		mqtt.Addr = ""
	case !mqtt.TLS.Enabled() && mqtt.Addr == "" && c.Broker.URL == "":
		mqtt.Addr = DefaultMQTT
	}
}

type loader struct {
	*Config
	fields  *setting.FieldSet
	origins map[string]string // by setting: the file position, variable or flag that set it last
}

func (l *loader) set(origin, name, value string) error {
	if full, ok := aliases[name]; ok {
		name = full
	}
	if l.fields.IsList(name) && l.origins[name] != origin {
		l.fields.Clear(name) // a variable replaces the file's list
	}
	l.origins[name] = origin
	if name == groupKeysSetting {
		return l.setGroupKeys(origin, value)
	}
	if err := l.fields.Set(name, value); err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	return nil
}
