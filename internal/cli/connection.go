package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/twoway/twoway/client"
	"github.com/twoway/twoway/internal/base/loopback"
	"github.com/twoway/twoway/internal/base/tlsconfig"
)

// Connection holds the flags for connecting to a gateway.
type Connection struct {
	URL        string        `group:"Connection:" placeholder:"URL" env:"GATEWAY_URL" help:"The gateway, if not http://${http}."`
	Key        string        `group:"Connection:" placeholder:"KEY" env:"GATEWAY_API_KEY" help:"An API key, or a JWT of the identity provider. Without one, a gateway on this machine is sent the admin.key in --data."`
	Data       string        `group:"Connection:" placeholder:"DIR" env:"GATEWAY_DATA" predictor:"directory" help:"The local gateway's data directory, if not ${data}."`
	CA         string        `group:"Connection:" placeholder:"FILE" env:"GATEWAY_CA" name:"ca" predictor:"file" help:"The CA of the gateway's certificate, if the system does not trust it."`
	ClientCert string        `group:"Connection:" placeholder:"FILE" env:"GATEWAY_CLIENT_CERT" predictor:"file" help:"A client certificate, if the gateway requires one."`
	ClientKey  string        `group:"Connection:" placeholder:"FILE" env:"GATEWAY_CLIENT_KEY" predictor:"file" help:"That certificate's private key."`
	MaxTime    time.Duration `group:"Connection:" placeholder:"TIME" help:"The timeout of each request, such as 1m."`
}

// NewClient returns a client for the gateway that the flags describe.
func (c *Connection) NewClient(deps *Dependencies) (*client.Client, error) {
	address := cmp.Or(c.URL, deps.DefaultURL)
	tlsConfig, err := c.loadTLSConfig(address)
	if err != nil {
		return nil, newUsageErrorf("%v", err)
	}
	return client.New(address, client.Options{Key: c.resolveAPIKey(deps, address), TLS: tlsConfig, Timeout: c.MaxTime})
}

// resolveAPIKey returns --key or, for a loopback address, the admin key in --data. A missing key is not an error
// here: gateway demo needs none, and any other gateway responds with Unauthorized.
func (c *Connection) resolveAPIKey(deps *Dependencies, address string) string {
	if c.Key != "" {
		return strings.TrimSpace(c.Key)
	}
	if parsed, err := url.Parse(address); err != nil || !loopback.IsHost(parsed.Hostname()) {
		return ""
	}
	key, _ := deps.ReadAdminKey(cmp.Or(c.Data, deps.DefaultDataDirectory))
	return key
}

func (c *Connection) loadTLSConfig(address string) (*tls.Config, error) {
	if c.CA+c.ClientCert+c.ClientKey != "" && !strings.HasPrefix(strings.ToLower(address), "https:") {
		return nil, errors.New("--ca and --client-cert need an https:// URL; this one would not be encrypted")
	}
	return tlsconfig.Client(
		tlsconfig.File{Setting: "--ca", Path: c.CA},
		tlsconfig.File{Setting: "--client-cert", Path: c.ClientCert},
		tlsconfig.File{Setting: "--client-key", Path: c.ClientKey},
	)
}
