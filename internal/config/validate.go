package config

import (
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/mqttbridge/remote"
)

// validate checks the constraints that setting.FieldSet cannot express. An error is attributed to the first of the
// named settings that was set explicitly, and is dropped if none was.
func (l *loader) validate() error {
	var errs []error
	addError := func(err error, names ...string) {
		i := slices.IndexFunc(names, func(name string) bool { return l.origins[name] != "" })
		if err != nil && i >= 0 {
			errs = append(errs, fmt.Errorf("%s: %s: %w", l.origins[names[i]], names[i], err))
		}
	}
	addError(checkAddress(l.HTTP.Addr), "http.addr")
	if l.MQTT.Addr != "" {
		addError(checkAddress(l.MQTT.Addr), "mqtt.addr")
	}
	if l.MQTT.TLS.Addr != "" {
		addError(checkAddress(l.MQTT.TLS.Addr), "mqtt.tls.addr")
	}
	if l.HTTP.TLS.Enabled() {
		addError(l.HTTP.TLS.Check(), "http.tls.cert", "http.tls.key", "http.tls.clientCA")
	}
	if l.MQTT.TLS.Enabled() || l.MQTT.TLS.Addr != "" {
		addError(l.MQTT.TLS.Check(), "mqtt.tls.cert", "mqtt.tls.key", "mqtt.tls.clientCA", "mqtt.tls.addr")
	}
	if l.MQTT.ProxyProtocol && len(l.TrustedProxies) == 0 {
		addError(errors.New("the header is accepted only from trustedProxies, which is empty"), "mqtt.proxyProtocol")
	}
	if l.MQTT.TLS.AutoRegister && l.MQTT.TLS.ClientCA == "" {
		addError(errors.New("the setting needs mqtt.tls.clientCA, the CA of the devices' certificates"),
			"mqtt.tls.autoRegister")
	}
	hasOptionalHTTPCertificates := l.HTTP.TLS.Enabled() && l.HTTP.TLS.ClientCA == ""
	if l.MQTT.TLS.WebSocketCertificates && (l.MQTT.TLS.ClientCA == "" || !hasOptionalHTTPCertificates) {
		addError(errors.New("the setting needs mqtt.tls.clientCA, and http.tls without a clientCA of its own"),
			"mqtt.tls.webSocketCertificates")
	}
	if l.Data == "" {
		addError(errors.New("the data directory must not be empty"), "data")
	}
	if l.Broker.URL != "" {
		_, err := remote.ParseURL(l.Broker.URL)
		addError(err, "broker.url")
	} else {
		addError(errors.New("the setting is for an external broker; set broker.url or --broker too"),
			"routes", "broker.qos", "broker.username", "broker.passwordFile")
	}
	addError(l.checkCluster(), "redis", "database")
	l.validateOIDC(addError)
	if l.Calls.Timeout > l.Calls.MaxTimeout {
		addError(errors.New("calls.timeout is over calls.maxTimeout"), "calls.timeout", "calls.maxTimeout")
	}
	if l.Persistent.Timeout > l.Persistent.MaxTimeout {
		addError(errors.New("persistent.timeout is over persistent.maxTimeout"), "persistent.timeout",
			"persistent.maxTimeout")
	}
	return errors.Join(errs...)
}

func (c *Config) checkCluster() error {
	if c.Redis+c.Database == "" {
		return nil
	}
	_, err := bus.ParseURL(c.Redis)
	switch {
	case c.Redis == "" || c.Database == "":
		return errors.New("a cluster needs both --redis and --database; a single node needs neither")
	case err == nil && c.APIKey == "":
		return fmt.Errorf("a cluster needs the same %s on every node", apiKeyVariable)
	}
	return err
}

func checkAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil || port == "" {
		return fmt.Errorf("%.80q is not a host and port such as 127.0.0.1:8080, or :8080 for every interface", address)
	}
	return nil
}
