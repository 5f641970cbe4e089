package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/tidwall/gjson"
)

const tokenAudience = "https://gateway.example.com"

// groupsByLogin lists the provider's users.
var groupsByLogin = map[string][]string{
	"user-1":     {"staff", "operators"},
	"user-2":     {"operators"},
	"owner":      {"operators", "admins"},
	"auditor":    {"staff"},
	"technician": {"installers"},
	"guest":      {"guests"},
}

func newSigningKey(id string) jose.JSONWebKey {
	return jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 2048)), KeyID: id}
}

// getSigningKey shares one key among the tests, since generating one is slow.
var getSigningKey = sync.OnceValue(func() jose.JSONWebKey { return newSigningKey("first") })

// An identityProvider is oidc-provider behind a reverse proxy, which keeps the issuer's URL through restarts.
type identityProvider struct {
	*process `json:"-"`

	Issuer             string              `json:"issuer"`
	Keys               []jose.JSONWebKey   `json:"keys"`
	Groups             map[string][]string `json:"groups"`
	IDTokenSeconds     int                 `json:"idTokenSeconds"`
	HasClaimsInIDToken bool                `json:"hasClaimsInIDToken"`

	t               testing.TB
	address         atomic.Pointer[string] // nil before the first start
	keyRequestCount atomic.Int64
}

// newIdentityProvider returns a provider that is down until start is called.
func newIdentityProvider(t testing.TB) *identityProvider {
	p := &identityProvider{t: t, Keys: []jose.JSONWebKey{getSigningKey()}, Groups: groupsByLogin, IDTokenSeconds: 3600}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = *p.address.Load()
		},
		Transport:    &http.Transport{DisableKeepAlives: true},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.address.Load() == nil {
			panic(http.ErrAbortHandler) // closes the connection
		}
		if r.URL.Path == "/jwks" {
			p.keyRequestCount.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p.Issuer = server.URL
	return p
}

// start runs the provider with the current exported fields, in place of an earlier process.
func (p *identityProvider) start() *identityProvider {
	p.t.Helper()
	if _, err := os.Stat("oidcprovider/node_modules"); err != nil {
		p.t.Fatal("the tests need oidc-provider; run ./test.sh, or npm ci --prefix e2e/oidcprovider")
	}
	if p.process != nil {
		p.stop()
	}
	options := writeFile(p.t, "provider.json", string(must(json.Marshal(p))))
	p.process = startProcess(p.t, nil, "node", "oidcprovider/provider.js", options)
	p.address.Store(new("127.0.0.1:" + p.waitForOutput(`listening on port (\d+)\.`)[1]))
	return p
}

func (p *identityProvider) stop() {
	p.address.Store(nil)
	p.kill()
}

// formatConfig returns the gateway's oidc section, to which settings may be appended.
func (p *identityProvider) formatConfig() string {
	return fmt.Sprintf("oidc:\n  issuer: %s\n  clientId: console\n  audience: %s\n"+
		"  keys: {staff: readers, operators: pumps, admins: admin, installers: installer}\n", p.Issuer, tokenAudience)
}

// createGroupKeys creates the API keys that formatConfig names, except installer.
func (g *gateway) createGroupKeys() *gateway {
	g.t.Helper()
	g.withNewKey(`{"name":"readers","role":"viewer"}`)
	g.withNewKey(`{"name":"pumps","role":"caller","devices":["pump*"]}`)
	return g
}

// startGateway returns a gateway that has loaded the signing keys. settings are further lines of its config.
func (p *identityProvider) startGateway(settings string) *gateway {
	p.t.Helper()
	return startGateway(p.t, p.formatConfig()+settings).createGroupKeys().waitForProvider()
}

func (g *gateway) waitForProvider() *gateway {
	g.t.Helper()
	g.waitForOutput("the identity provider is available")
	return g
}

// issueToken returns an access token of the client credentials grant, whose subject is login.
func (p *identityProvider) issueToken(login, audience string) string {
	p.t.Helper()
	form := url.Values{"grant_type": {"client_credentials"}, "resource": {audience}}
	request := must(http.NewRequest(http.MethodPost, p.Issuer+"/token", strings.NewReader(form.Encode())))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.SetBasicAuth(login, "secret")
	//nolint:bodyclose // closed below
	response := must(http.DefaultClient.Do(request))
	defer func() { _ = response.Body.Close() }()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		p.t.Fatalf("the provider responded with %s", body)
	}
	return gjson.GetBytes(body, "access_token").Str
}

// withUser returns a copy of g that authenticates with a token that p issues for login.
func (g *gateway) withUser(p *identityProvider, login string) *gateway {
	g.t.Helper()
	return g.withAPIKey(p.issueToken(login, tokenAudience))
}

// signToken returns a token like those of user-1, for a case that the provider does not produce. overrides replaces
// claims, or deletes them with nil.
func (p *identityProvider) signToken(algorithm jose.SignatureAlgorithm, key any, overrides map[string]any) string {
	claims := map[string]any{
		"iss": p.Issuer, "aud": tokenAudience, "sub": "user-1", "groups": groupsByLogin["user-1"],
		"exp": time.Now().Add(time.Hour).Unix(),
	}
	maps.Copy(claims, overrides)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))
	return must(must(signer.Sign(must(json.Marshal(claims)))).CompactSerialize())
}

// withClaims returns a copy of g that authenticates with a token of signToken, signed with the provider's key.
func (g *gateway) withClaims(p *identityProvider, overrides map[string]any) *gateway {
	return g.withAPIKey(p.signToken(jose.RS256, p.Keys[0], overrides))
}

// A signIn is the body of POST /oidc/token.
type signIn struct {
	RedirectURI string `json:"redirectUri"`
	Code        string `json:"code"`
	State       string `json:"state"`
	Verifier    string `json:"verifier"`
}

// authorizeUser begins a sign-in at g, and logs in at the provider as a browser would. parameters replaces query
// parameters of the authorization request, and alternates names and values.
func (g *gateway) authorizeUser(login string, parameters ...string) signIn {
	g.t.Helper()
	result := signIn{RedirectURI: g.url + "/"}
	authorization := g.withAPIKey("").post("/oidc/authorize", fmt.Sprintf(`{"redirectUri":%q}`, result.RedirectURI)).
		assertStatus(http.StatusOK)
	address := must(url.Parse(authorization.getField("url")))
	query := address.Query()
	for i := 0; i < len(parameters); i += 2 {
		query.Set(parameters[i], parameters[i+1])
	}
	address.RawQuery = query.Encode()
	browser := &http.Client{Jar: must(cookiejar.New(nil))}
	//nolint:bodyclose // closed below
	loginPage := must(browser.Get(address.String()))
	_ = loginPage.Body.Close()
	//nolint:bodyclose // closed below
	consolePage := must(browser.PostForm(loginPage.Request.URL.String(), url.Values{"login": {login}}))
	_ = consolePage.Body.Close()
	callback := consolePage.Request.URL.Query()
	result.Code = callback.Get("code")
	result.State = callback.Get("state")
	result.Verifier = authorization.getField("verifier")
	return result
}

// completeSignIn repeats the request while it is rate-limited.
func (g *gateway) completeSignIn(callback signIn) (response *apiResponse) {
	g.t.Helper()
	waitUntil(g.t, "a sign-in is admitted", func() bool {
		response = g.withAPIKey("").post("/oidc/token", string(must(json.Marshal(callback))))
		return response.status != http.StatusTooManyRequests
	})
	return response
}
