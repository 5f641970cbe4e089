package sso

import (
	"net/http"
	"time"

	"github.com/twoway/twoway/internal/base/tlsconfig"
)

const (
	requestTimeout  = 10 * time.Second
	maxResponseSize = 1 << 20
)

// newHTTPClient returns the client for all requests to the provider. caPath is "" for the system's CA pool.
func newHTTPClient(caPath string) (*http.Client, error) {
	ca := tlsconfig.File{Setting: "oidc.ca", Path: caPath}
	tlsConfig, err := tlsconfig.Client(ca, tlsconfig.File{}, tlsconfig.File{})
	if err != nil {
		return nil, err
	}
	// Requests are minutes apart, so an idle connection would mostly be a dead one.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, DisableKeepAlives: true}
	return &http.Client{Transport: restrictedTransport{transport}, Timeout: requestTimeout}, nil
}

// A restrictedTransport applies checkSecureURL and maxResponseSize to each request, including redirected ones.
type restrictedTransport struct{ next http.RoundTripper }

func (t restrictedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := checkSecureURL(request.URL); err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxResponseSize)
	return response, nil
}
