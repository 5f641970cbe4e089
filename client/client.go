// Package client calls devices through a Twoway gateway, and manages the gateway.
//
// Every error is an [*Error], whose Delivery reports whether a command may have run. The client follows no redirect,
// and never retries a call or a change: to retry safely, give the command an idempotency key. Params and replies pass
// through byte for byte. A request continues the OpenTelemetry trace of its context.
package client

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Options configure the connection to a gateway. The zero value works for gateway demo.
type Options struct {
	Key     string        // an API key, or a JWT of the identity provider
	TLS     *tls.Config   // for a private CA or a client certificate
	Timeout time.Duration // for each request, including the response body; zero is no timeout
}

// Client is safe for concurrent use.
type Client struct {
	baseURL    string
	apiKey     string
	httpClient *http.Client
}

const (
	connectTimeout = 10 * time.Second
	// A request on a connection that the server is closing has unknown delivery, so the client closes idle ones first.
	idleTimeout        = 30 * time.Second
	maxIdleConnections = 1024
)

// New returns a client for the gateway at a URL such as http://127.0.0.1:8080. It connects when it is first used.
func New(address string, options Options) (*Client, error) {
	base, err := url.Parse(address)
	isHTTP := err == nil && (base.Scheme == "http" || base.Scheme == "https")
	if !isHTTP || base.Hostname() == "" || base.User != nil || strings.ContainsAny(address, "?#") {
		return nil, newInvalidRequestError("the gateway's URL must look like http://host:8080 or https://host/prefix, " +
			"without a login or a query")
	}
	base.Host = strings.ToLower(base.Host) // or LOCALHOST would go through a proxy
	// The transport is not configurable, because one that retries would invalidate Error.Delivery.
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig: options.TLS.Clone(), TLSHandshakeTimeout: connectTimeout, ForceAttemptHTTP2: true,
		IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: maxIdleConnections,
	}
	return &Client{baseURL: strings.TrimRight(base.String(), "/"), apiKey: options.Key, httpClient: &http.Client{
		Transport: transport, Timeout: options.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close closes the connections that are not in use.
func (c *Client) Close() { c.httpClient.CloseIdleConnections() }
