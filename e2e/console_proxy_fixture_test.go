package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
)

// A lossyProxy is an HTTP proxy in front of a gateway that can close the connection instead of responding.
type lossyProxy struct {
	gateway      *gateway
	url          string
	rule         atomic.Pointer[dropRule]
	droppedCount atomic.Int32
}

// A dropRule selects requests. An empty method or pathPrefix matches any.
type dropRule struct {
	method, pathPrefix string
	isForwarded        bool
}

func (g *gateway) startLossyProxy() *lossyProxy {
	p := &lossyProxy{gateway: g}
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(g.url)))
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	forward.ModifyResponse = func(response *http.Response) error {
		if p.shouldDrop(response.Request, true) {
			return net.ErrClosed
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.shouldDrop(r, false) {
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	g.t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *lossyProxy) shouldDrop(r *http.Request, isForwarded bool) bool {
	rule := p.rule.Load()
	isMatch := rule != nil && rule.isForwarded == isForwarded && (rule.method == "" || rule.method == r.Method) &&
		strings.HasPrefix(r.URL.Path, rule.pathPrefix)
	if isMatch {
		p.droppedCount.Add(1)
	}
	return isMatch
}

// dropResponses forwards the matching requests and discards their responses, until restore is called.
func (p *lossyProxy) dropResponses(method, pathPrefix string) {
	p.rule.Store(&dropRule{method: method, pathPrefix: pathPrefix, isForwarded: true})
}

// dropRequests discards the matching requests, until restore is called.
func (p *lossyProxy) dropRequests(method, pathPrefix string) {
	p.rule.Store(&dropRule{method: method, pathPrefix: pathPrefix})
}

func (p *lossyProxy) restore() { p.rule.Store(nil) }

func (p *lossyProxy) signInToConsole(allowedErrors ...string) *browserTab {
	p.gateway.t.Helper()
	return openConsole(p.gateway.t, p.url, append(allowedErrors, "net::ERR_")...).signIn(p.gateway.key)
}
