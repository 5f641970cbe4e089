package sso

import (
	"context"
	"fmt"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
)

const (
	// retryInterval follows a failed refresh. Requests may cause one refresh in each, after a burst of refreshBurst.
	retryInterval = 5 * time.Second
	refreshBurst  = 3
	// maxRefreshWait bounds how long a request waits for a refresh.
	maxRefreshWait = 2 * time.Second

	maxCacheBytes      = 16 << 20
	cacheOverheadBytes = 512 // of one entry
)

var errProviderUnavailable = apierror.Errorf(apierror.Unavailable,
	"the identity provider is unavailable, and the gateway's log has the cause; retry later, or use an API key").
	WithRetryAfter(retryInterval)

// providerState is what this node knows about the provider. It is replaced, never modified.
type providerState struct {
	metadata *metadata // of the last successful refresh; nil before the first
	err      error     // of the last refresh
	// verifiedTokens is replaced together with metadata, which drops expired tokens and those of a withdrawn key.
	verifiedTokens *otter.Cache[string, *Identity]
}

func newProviderState(m *metadata) *providerState {
	return &providerState{metadata: m, verifiedTokens: otter.Must(&otter.Options[string, *Identity]{
		MaximumWeight: maxCacheBytes,
		Weigher:       func(token string, _ *Identity) uint32 { return uint32(len(token) + cacheOverheadBytes) },
	})}
}

func (p *providerState) isUp() bool { return p.metadata != nil && p.err == nil }

// IsProviderUp reports whether the last refresh has succeeded.
func (s *Service) IsProviderUp() bool { return s.state.Load().isUp() }

// refreshPeriodically runs until Close.
func (s *Service) refreshPeriodically() {
	for {
		_, _, _ = s.refreshes.Do("", func() (any, error) {
			s.refresh()
			return nil, nil
		})
		delay := s.RefreshInterval
		if !s.IsProviderUp() {
			delay = min(delay, retryInterval)
		}
		if !timeutil.Sleep(s.background, delay) {
			return
		}
	}
}

// requestRefresh joins the refresh in progress, or starts one if the rate limit allows, and returns the state after it.
func (s *Service) requestRefresh(ctx context.Context) *providerState {
	done := s.refreshes.DoChan("", func() (any, error) {
		isAllowed := s.refreshLimiter.Allow()
		if isAllowed {
			s.refresh()
		}
		return nil, nil
	})
	ctx, cancel := context.WithTimeout(ctx, maxRefreshWait)
	defer cancel()
	select {
	case <-done:
		return s.state.Load()
	case <-ctx.Done():
		state := *s.state.Load()
		state.err = ctx.Err()
		return &state
	}
}

// refresh keeps the previous signing keys if it fails, so an outage of the provider ends no one's access.
func (s *Service) refresh() {
	previous := s.state.Load()
	m, err := fetchMetadata(s.background, s.client, s.Issuer)
	if err == nil {
		s.state.Store(newProviderState(m))
		if !previous.isUp() {
			s.Log.Info("the identity provider is available", "issuer", s.Issuer, "signingKeys", len(m.keys))
		}
		return
	}
	failed := *previous
	failed.err = err
	s.state.Store(&failed)
	if s.background.Err() == nil {
		s.failureLogLimiter.Do(func() {
			s.Log.Warn("the identity provider is unavailable", "issuer", s.Issuer, "error", fmt.Sprintf("%.300v", err))
		})
	}
}
