package thingsboard

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/maypok86/otter/v2"

	"github.com/twoway/twoway/internal/base/apierror"
)

const (
	// A node reuses its check of a login for loginCheckTTL, and a check takes at most loginCheckTimeout.
	loginCheckTTL     = 2 * time.Second
	loginCheckTimeout = time.Second
	maxCachedLogins   = 100_000
)

// LogoutStore stores the logins that have ended. Login ids sort by their time.
type LogoutStore interface {
	// AddLogout keeps loginID until expiresAt. If the key then has over maxCount logouts, the oldest that remains also
	// ends all earlier logins.
	AddLogout(ctx context.Context, keyName, loginID string, expiresAt time.Time, maxCount int) error
	IsLoggedOut(ctx context.Context, keyName, loginID string) (bool, error)
}

// Logins tracks which logins have ended. A login is all the tokens that descend from one POST /api/auth/login.
type Logins struct {
	store      LogoutStore
	maxLogouts int
	checks     *otter.Cache[string, loginCheck] // by login id
}

type loginCheck struct {
	isLoggedOut bool
	checkedAt   time.Time
}

// NewLogins returns a Logins that stores maxLogouts for each API key.
func NewLogins(store LogoutStore, maxLogouts int) *Logins {
	return &Logins{store, maxLogouts, otter.Must(&otter.Options[string, loginCheck]{MaximumSize: maxCachedLogins})}
}

func (l *Logins) startLogin() (loginID string) {
	loginID = uuid.Must(uuid.NewV7()).String()
	l.checks.Set(loginID, loginCheck{checkedAt: time.Now()})
	return loginID
}

func (l *Logins) endLogin(ctx context.Context, keyName, loginID string) error {
	const margin = time.Minute // another node may refresh a token until its check is outdated
	err := l.store.AddLogout(ctx, keyName, loginID, time.Now().Add(refreshToken.lifetime+margin), l.maxLogouts)
	if err == nil {
		l.checks.Set(loginID, loginCheck{isLoggedOut: true})
	}
	return err
}

// checkLogin returns errTokenExpired after a logout, as ThingsBoard does. While the database is unavailable, a login
// that this node knows stays valid, so that its calls continue.
func (l *Logins) checkLogin(ctx context.Context, keyName, loginID string) error {
	check, isKnown := l.checks.GetIfPresent(loginID)
	if !check.isLoggedOut && time.Since(check.checkedAt) >= loginCheckTTL {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), loginCheckTimeout)
		defer cancel()
		isLoggedOut, err := l.store.IsLoggedOut(ctx, keyName, loginID)
		if err != nil && !isKnown {
			return apierror.Errorf(apierror.Unavailable, "the database is unavailable to check the token; retry shortly")
		}
		check, _ = l.checks.Compute(loginID, func(current loginCheck, _ bool) (loginCheck, otter.ComputeOp) {
			return loginCheck{isLoggedOut || current.isLoggedOut, time.Now()}, otter.WriteOp
		})
	}
	if check.isLoggedOut {
		return errTokenExpired
	}
	return nil
}
