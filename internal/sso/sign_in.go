package sso

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// A sign-in has no state on a node. The browser keeps the PKCE verifier, and the state and the nonce are hashes of it,
// so only the tab that has begun a sign-in can complete it, through any node.

// The rates, per second and node, of the code exchanges that unauthenticated clients can cause.
const (
	maxSignInRatePerClient = 5
	maxSignInRate          = 50
)

// Authorization is the start of a sign-in.
type Authorization struct {
	URL      string `json:"url"`      // of the provider's login page
	Verifier string `json:"verifier"` // the secret that completes the sign-in
}

// Callback is the provider's response to an Authorization.
type Callback struct{ RedirectURI, Code, State, Verifier string }

// Session is the result of a sign-in.
type Session struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expiresAt"`
}

func deriveState(verifier string) string {
	return oauth2.S256ChallengeFromVerifier("state " + verifier)
}

func deriveNonce(verifier string) string {
	return oauth2.S256ChallengeFromVerifier("nonce " + verifier)
}

// CanSignIn reports whether the settings name a client for the console. s may be nil.
func (s *Service) CanSignIn() bool { return s != nil && s.ClientID != "" }

// BeginSignIn starts the authorization code flow. The provider checks that redirectURI is registered. With forceLogin
// it requires credentials even if the browser still has a session there.
func (s *Service) BeginSignIn(ctx context.Context, redirectURI string, forceLogin bool) (*Authorization, error) {
	if err := checkRedirectURI(redirectURI); err != nil {
		return nil, err
	}
	state := s.state.Load()
	if !state.isUp() {
		state = s.requestRefresh(ctx)
	}
	if !state.isUp() {
		return nil, errProviderUnavailable
	}
	if err := state.metadata.checkAuthorizationURL(); err != nil {
		return nil, apierror.Errorf(apierror.Unavailable, "the provider's authorization_endpoint is invalid: %v", err)
	}
	verifier := oauth2.GenerateVerifier()
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier), oidc.Nonce(deriveNonce(verifier))}
	if forceLogin {
		options = append(options, oauth2.SetAuthURLParam("prompt", "login"))
	}
	config := s.newOAuthConfig(state.metadata, redirectURI)
	return &Authorization{URL: config.AuthCodeURL(deriveState(verifier), options...), Verifier: verifier}, nil
}

func checkRedirectURI(redirectURI string) error {
	parsed, err := url.Parse(redirectURI)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return apierror.Invalidf("redirectUri is required, and is a URL such as https://gateway.example.com/")
	}
	return nil
}

func (s *Service) newOAuthConfig(m *metadata, redirectURI string) *oauth2.Config {
	endpoint := m.provider.Endpoint()
	if s.ClientSecret == "" {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return &oauth2.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, Endpoint: endpoint, RedirectURL: redirectURI,
		Scopes: s.listScopes(m),
	}
}

// listScopes returns openid and Settings.Scope. Without that setting, it adds profile and the scope that is named like
// Settings.Claim if the provider offers them, since some providers reject an unknown scope.
func (s *Service) listScopes(m *metadata) []string {
	scopes := strings.Fields(s.Scope)
	if len(scopes) == 0 {
		isUnknown := func(scope string) bool { return !slices.Contains(m.Scopes, scope) }
		scopes = slices.DeleteFunc([]string{oidc.ScopeProfile, s.Claim}, isUnknown)
	}
	if slices.Contains(scopes, oidc.ScopeOpenID) {
		return scopes
	}
	return slices.Insert(scopes, 0, oidc.ScopeOpenID)
}

// CompleteSignIn exchanges the callback's code, and returns a session that ends when the ID token expires.
func (s *Service) CompleteSignIn(ctx context.Context, clientAddress string, callback Callback) (*Session, error) {
	if err := callback.validate(); err != nil {
		return nil, err
	}
	if err := s.admitSignIn(clientAddress); err != nil {
		return nil, err
	}
	identity, err := s.exchangeCode(oidc.ClientContext(ctx, s.client), callback)
	if err != nil {
		return nil, err
	}
	key, err := s.selectKey(identity)
	if err != nil {
		return nil, err
	}
	token, err := s.signSessionToken(identity)
	if err != nil {
		return nil, err
	}
	principal := auth.Principal{Key: key, Address: clientAddress, User: &identity.User}
	s.LogChange(principal, "signed in", audit.NewTextAttr("name", identity.Name))
	return &Session{Token: token, ExpiresAt: identity.ExpiresAt.UTC()}, nil
}

func (c Callback) validate() error {
	switch {
	case c.Code == "":
		return apierror.Invalidf("code is required")
	case c.Verifier == "":
		return apierror.Invalidf("verifier is required")
	case c.State != deriveState(c.Verifier):
		return apierror.Invalidf("state does not belong to this sign-in; sign in again")
	}
	return checkRedirectURI(c.RedirectURI)
}

func (s *Service) admitSignIn(clientAddress string) error {
	host, _, err := net.SplitHostPort(clientAddress)
	if err != nil {
		host = clientAddress // an address from X-Forwarded-For has no port
	}
	now := time.Now()
	retryAfter, isAllowed := s.signInLimiter.TryAcquire(host, maxSignInRatePerClient, now)
	if isAllowed {
		retryAfter, isAllowed = s.signInLimiter.TryAcquire("all clients", maxSignInRate, now)
	}
	if isAllowed {
		return nil
	}
	return apierror.Errorf(apierror.RateLimited, "too many sign-ins; retry shortly").WithRetryAfter(retryAfter)
}

func (s *Service) exchangeCode(ctx context.Context, callback Callback) (*Identity, error) {
	m := s.state.Load().metadata
	if m == nil {
		m = s.requestRefresh(ctx).metadata
	}
	if m == nil {
		return nil, errProviderUnavailable
	}
	config := s.newOAuthConfig(m, callback.RedirectURI)
	tokens, err := config.Exchange(ctx, callback.Code, oauth2.VerifierOption(callback.Verifier))
	if err != nil {
		return nil, s.convertProviderError(err)
	}
	text, _ := tokens.Extra("id_token").(string)
	if text == "" {
		return nil, apierror.Errorf(apierror.Unauthorized, "the provider has returned no ID token")
	}
	idToken, err := s.verifyToken(ctx, text, s.ClientID)
	if err != nil {
		return nil, err
	}
	if idToken.nonce != deriveNonce(callback.Verifier) {
		return nil, apierror.Errorf(apierror.Unauthorized, "the ID token's nonce does not belong to this sign-in")
	}
	if findClaim(idToken.claims, s.Claim).Exists() || m.provider.UserInfoEndpoint() == "" {
		return s.newIdentity(idToken.user, idToken.claims)
	}
	claims, err := s.fetchUserInfo(ctx, m, tokens, idToken.user.Subject)
	if err != nil {
		return nil, err
	}
	return s.newIdentity(idToken.user, claims)
}

// fetchUserInfo returns the claims that a provider may omit from the ID token of the authorization code flow.
func (s *Service) fetchUserInfo(
	ctx context.Context, m *metadata, tokens *oauth2.Token, subject string,
) ([]byte, error) {
	userInfo, err := m.provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return nil, s.convertProviderError(err)
	}
	if userInfo.Subject != subject {
		return nil, apierror.Errorf(apierror.Unauthorized, "the provider's UserInfo and ID token have different subjects")
	}
	var claims json.RawMessage
	err = userInfo.Claims(&claims)
	return claims, err
}

// convertProviderError shows the client only the provider's own error code and description.
func (s *Service) convertProviderError(err error) error {
	rejection, ok := errors.AsType[*oauth2.RetrieveError](err)
	if ok && rejection.ErrorCode != "" && rejection.Response.StatusCode < http.StatusInternalServerError {
		return apierror.Errorf(apierror.Unauthorized,
			"the provider has rejected the sign-in with %.64q: %.200s", rejection.ErrorCode, rejection.ErrorDescription)
	}
	s.Log.Warn("a sign-in failed at the identity provider", "error", fmt.Sprintf("%.300v", err))
	return errProviderUnavailable
}
