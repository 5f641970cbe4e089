package thingsboard

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/rpc"
)

// tokenKind is one of the two JWTs that a login returns. ThingsBoard's clients read their expiry.
type tokenKind struct {
	audience string
	lifetime time.Duration
}

var (
	accessToken  = tokenKind{"access", 9000 * time.Second}
	refreshToken = tokenKind{"refresh", 7 * 24 * time.Hour}

	withSigningMethod = jwt.WithValidMethods([]string{jwt.SigningMethodHS512.Name})

	errAuthentication = apierror.Errorf(apierror.Unauthorized, "Authentication failed")
	errLogin          = apierror.Errorf(apierror.Unauthorized, "Invalid username or password")
	errTokenExpired   = apierror.Errorf(apierror.Unauthorized, "Token has expired")
)

// maxLoginSize is small because a login request is unauthenticated.
const maxLoginSize = 4 << 10

func (a *API) withAPIKey(handle handlerFunc) http.HandlerFunc {
	return a.newHandler(func(rc *requestContext) error {
		if err := rc.authenticate(); err != nil {
			return err
		}
		return rc.RunUntilRevoked(func() error { return handle(rc) })
	})
}

func (rc *requestContext) authenticate() (err error) {
	header := cmp.Or(rc.Request.Header.Get("X-Authorization"), rc.Request.Header.Get("Authorization"))
	secret := cmp.Or(httpio.ParseCredential(header, "Bearer"), httpio.ParseCredential(header, "ApiKey"))
	key, providerTokenErr := rc.FindKeyOrToken(secret)
	if key == nil {
		key, err = rc.verifyToken(secret, accessToken)
	}
	if err != nil {
		return cmp.Or(convertProviderTokenError(providerTokenErr), rc.Keys.ExplainRejection(secret), err)
	}
	rc.SetKey(key)
	return key.CheckRead()
}

// convertProviderTokenError returns nil if ThingsBoard's general error applies to err, which may be nil.
func convertProviderTokenError(err error) error {
	switch {
	case errors.Is(err, rpc.ErrTokenExpired):
		return errTokenExpired
	case err == nil || apierror.AsError(err).Code == apierror.Unauthorized:
		return nil
	}
	return err
}

// deriveSigningKey depends on the secret that key is bound to, so that a token ends with the secret of its login.
// It includes the built-in key's hash, which is not stored, so a copy of the database cannot sign tokens.
func (a *API) deriveSigningKey(key *auth.Key) []byte {
	return slices.Concat([]byte(a.TokenSalt), a.Keys.BuiltIn().Hash[:], key.Hash[:])
}

// verifyToken returns the API key that token was issued for, bound to the secret of the login.
func (rc *requestContext) verifyToken(token string, kind tokenKind) (key *auth.Key, err error) {
	a := rc.api
	var claims jwt.RegisteredClaims
	findSigningKey := func(parsed *jwt.Token) (any, error) {
		key = a.findSigner(claims.Subject, parsed)
		if key == nil {
			return nil, errAuthentication
		}
		return a.deriveSigningKey(key), nil
	}
	_, err = jwt.ParseWithClaims(token, &claims, findSigningKey,
		withSigningMethod,
		jwt.WithAudience(kind.audience),
		jwt.WithExpirationRequired())
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, errTokenExpired
	case err != nil:
		return nil, errAuthentication
	case claims.ID == "":
		return key, nil
	}
	rc.loginID = claims.ID
	return key, a.Logins.checkLogin(rc.Context(), key.Name, claims.ID)
}

// findSigner returns the key with name, bound to the valid secret whose signing key matches token, or nil.
func (a *API) findSigner(name string, token *jwt.Token) *auth.Key {
	key := a.Keys.FindByName(name)
	if key == nil {
		return nil
	}
	for _, secret := range key.PreviousSecrets {
		bound := a.Keys.FindByHash(secret.Hash)
		if bound != nil && a.isSignedBy(bound, token) {
			return bound
		}
	}
	return a.Keys.FindByHash(key.Hash)
}

func (a *API) isSignedBy(key *auth.Key, token *jwt.Token) bool {
	getSigningKey := func(*jwt.Token) (any, error) { return a.deriveSigningKey(key), nil }
	_, err := jwt.Parse(token.Raw, getSigningKey, withSigningMethod, jwt.WithoutClaimsValidation())
	return err == nil
}

func (rc *requestContext) readSecret(field string) (secret string, err error) {
	err = rc.ReadObjectWithLimit(maxLoginSize, "a login", nil, func(name string, value jsondecode.Value) (err error) {
		if name == field {
			secret, err = value.AsString()
		}
		return err
	})
	return secret, err
}

func handleLogin(rc *requestContext) error {
	password, err := rc.readSecret("password")
	if err != nil {
		return err
	}
	key := rc.FindKey(password)
	if key == nil {
		return cmp.Or(rc.Keys.ExplainRejection(password), error(errLogin))
	}
	return rc.writeTokens(key)
}

func handleRefreshToken(rc *requestContext) error {
	token, err := rc.readSecret("refreshToken")
	if err != nil {
		return err
	}
	key, err := rc.verifyToken(token, refreshToken)
	if err != nil {
		return err
	}
	return rc.writeTokens(key)
}

func (rc *requestContext) writeTokens(key *auth.Key) (err error) {
	if err := key.CheckRead(); err != nil {
		return err
	}
	if rc.loginID == "" {
		rc.loginID = rc.api.Logins.startLogin()
	}
	tokens := map[string]string{}
	now := time.Now()
	for field, kind := range map[string]tokenKind{"token": accessToken, "refreshToken": refreshToken} {
		claims := jwt.RegisteredClaims{
			ID: rc.loginID, Subject: key.Name, Audience: []string{kind.audience},
			IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(kind.lifetime)),
		}
		token := jwt.NewWithClaims(jwt.SigningMethodHS512, claims)
		tokens[field], err = token.SignedString(rc.api.deriveSigningKey(key))
		if err != nil {
			return err
		}
	}
	return rc.WriteJSON(http.StatusOK, tokens)
}
