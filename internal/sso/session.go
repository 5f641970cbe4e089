package sso

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

// sessionTokenPrefix distinguishes the tokens that the gateway signs for the console from the provider's. The console
// cannot use those: an ID token may have another audience or no groups, and an access token may be opaque.
const sessionTokenPrefix = "tws_"

var errInvalidSession = apierror.Errorf(apierror.Unauthorized, "the session token is not valid; sign in again")

type sessionClaims struct {
	jwt.RegisteredClaims
	Name       string   `json:"name,omitempty"`
	Groups     []string `json:"groups"`
	Generation int64    `json:"generation,omitzero"` // see registry.SessionID
}

// getSessionKey depends on the issuer and the client, so that changing either ends every session.
func (s *Service) getSessionKey() []byte {
	return slices.Concat(s.SessionSecret, []byte(s.Issuer+"\n"+s.ClientID))
}

func (s *Service) signSessionToken(identity *Identity) (string, error) {
	claims := sessionClaims{
		Subject: identity.Subject, ExpiresAt: jwt.NewNumericDate(identity.ExpiresAt), Name: identity.Name,
		Generation: s.Sessions.GetGeneration(identity.Subject),
	}
	for _, entry := range identity.groups {
		claims.Groups = append(claims.Groups, entry.Group)
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(s.getSessionKey())
	return sessionTokenPrefix + token, err
}

func (s *Service) verifySessionToken(token string) (*Identity, error) {
	var claims sessionClaims
	_, err := jwt.ParseWithClaims(strings.TrimPrefix(token, sessionTokenPrefix), &claims,
		func(*jwt.Token) (any, error) { return s.getSessionKey(), nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired())
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, rpc.ErrTokenExpired
	case err != nil:
		return nil, errInvalidSession
	}
	sessionID := registry.SessionID{Subject: claims.Subject, Generation: claims.Generation}
	session, err := s.Sessions.GetContext(sessionID)
	if err != nil {
		return nil, err
	}
	return &Identity{
		User: rpc.User{Subject: claims.Subject, ExpiresAt: claims.ExpiresAt.Time}, Name: claims.Name,
		groups: s.matchGroups(claims.Groups), sessionID: sessionID, session: session,
	}, nil
}

// SignOut revokes token, and every other session token that its user has been issued.
func (s *Service) SignOut(ctx context.Context, clientAddress, token string) error {
	identity, err := s.verifySessionToken(token)
	if err != nil {
		return err
	}
	if err := s.Sessions.Revoke(ctx, identity.sessionID); err != nil {
		return err
	}
	key, err := s.selectKey(identity)
	if err != nil {
		key = &auth.Key{} // the audit line then names only the subject
	}
	s.LogChange(auth.Principal{Key: key, Address: clientAddress, User: &identity.User}, "signed out")
	return nil
}

// GetSessionContext returns a context that a sign-out cancels, or nil if i is nil or not that of a session token.
func (i *Identity) GetSessionContext() context.Context {
	if i == nil {
		return nil
	}
	return i.session
}

// CheckRevoked returns an error once the user of a session token has signed out. i may be nil.
func (i *Identity) CheckRevoked() error {
	if session := i.GetSessionContext(); session != nil {
		return context.Cause(session)
	}
	return nil
}
