// Package sso authenticates the users of an OpenID Connect provider, and maps their groups to API keys.
package sso

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

// Options are the dependencies of a Service.
type Options struct {
	Settings
	// FindKey returns the API key with a name, or nil.
	FindKey func(name string) *auth.Key
	// SessionSecret signs the console's session tokens. It is the same on every node.
	SessionSecret []byte
	Sessions      *registry.Sessions
	// CountVerification is called for each well-formed token of the provider that is not in the cache.
	CountVerification func(isValid bool)
	LogChange         func(principal auth.Principal, message string, details ...slog.Attr)
	Log               *slog.Logger
}

// Service verifies tokens, and signs users in to the console.
type Service struct {
	Options
	client *http.Client
	state  atomic.Pointer[providerState]

	refreshes         singleflight.Group
	refreshLimiter    *rate.Limiter
	failureLogLimiter rate.Sometimes
	signInLimiter     limit.KeyedRateLimiter

	background     context.Context // ends at Close
	stopBackground context.CancelFunc
	refresher      sync.WaitGroup
}

// Start returns a Service that contacts the provider in the background, so it does not fail if that is down.
func Start(options Options) (*Service, error) {
	client, err := newHTTPClient(options.CA)
	if err != nil {
		return nil, err
	}
	s := &Service{Options: options, client: client}
	s.refreshLimiter = rate.NewLimiter(rate.Every(retryInterval), refreshBurst)
	s.failureLogLimiter.Interval = time.Minute
	s.state.Store(newProviderState(nil))
	s.background, s.stopBackground = context.WithCancel(context.Background())
	s.refresher.Go(s.refreshPeriodically)
	return s, nil
}

// Close stops the requests to the provider.
func (s *Service) Close() {
	s.stopBackground()
	s.refresher.Wait()
}

// IsToken reports whether a bearer credential has the three parts of a JWT.
func IsToken(credential string) bool { return strings.Count(credential, ".") == 2 }

// Authenticate returns the user of token, and the API key whose rights that user has now. token is the provider's JWT
// or a session token. It blocks for at most maxRefreshWait, and only if no known key has signed token.
func (s *Service) Authenticate(ctx context.Context, token string) (*Identity, *auth.Key, error) {
	identity, err := s.findIdentity(ctx, token)
	if err != nil {
		return nil, nil, err
	}
	if identity.ExpiresWithin(0) {
		return nil, nil, rpc.ErrTokenExpired
	}
	if err := identity.CheckRevoked(); err != nil {
		return nil, nil, err
	}
	key, err := s.selectKey(identity)
	return identity, key, err
}

func (s *Service) findIdentity(ctx context.Context, token string) (identity *Identity, err error) {
	// This cache is no newer than the keys that verify token, so it never outlives them.
	verifiedTokens := s.state.Load().verifiedTokens
	identity, isCached := verifiedTokens.GetIfPresent(token)
	if isCached {
		return identity, nil
	}
	if strings.HasPrefix(token, sessionTokenPrefix) {
		identity, err = s.verifySessionToken(token)
	} else {
		identity, err = s.verifyBearerToken(ctx, token)
	}
	if err != nil {
		return nil, err
	}
	verifiedTokens.Set(token, identity)
	return identity, nil
}

// rolesByPrecedence orders the roles for selectKey, from the lowest.
var rolesByPrecedence = []auth.Role{auth.Viewer, auth.Provisioner, auth.Caller, auth.Admin}

// selectKey returns the key with the highest role among those of the user's groups, and among equal roles the first in
// the config. Roles come first because tools that generate a config often sort its mappings.
func (s *Service) selectKey(identity *Identity) (selected *auth.Key, err error) {
	if len(identity.groups) == 0 {
		return nil, apierror.Errorf(apierror.Forbidden,
			"the claim %q of subject %q has no group that is listed in oidc.keys", s.Claim, identity.Subject)
	}
	for _, group := range identity.groups {
		key := s.FindKey(group.KeyName)
		if key != nil && (selected == nil || compareRoles(key.Role, selected.Role) > 0) {
			selected = key
		}
	}
	if selected == nil {
		return nil, apierror.Errorf(apierror.Unauthorized,
			"oidc.keys maps the group %q to the API key %q, which does not exist or has expired",
			identity.groups[0].Group, identity.groups[0].KeyName)
	}
	return selected, nil
}

func compareRoles(a, b auth.Role) int {
	return cmp.Compare(slices.Index(rolesByPrecedence, a), slices.Index(rolesByPrecedence, b))
}
