package sso

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

var errMalformedToken = apierror.Errorf(apierror.Unauthorized, "the bearer token is neither an API key nor a JWT")

// verifiedToken is a JWT that the provider has issued, and that has not expired.
type verifiedToken struct {
	user   rpc.User
	nonce  string
	claims []byte // JSON
}

func (s *Service) verifyBearerToken(ctx context.Context, text string) (*Identity, error) {
	token, err := s.verifyToken(ctx, text, cmp.Or(s.Audience, s.ClientID))
	if err != nil {
		return nil, err
	}
	return s.newIdentity(token.user, token.claims)
}

func (s *Service) verifyToken(ctx context.Context, text, audience string) (_ *verifiedToken, err error) {
	signed, err := jose.ParseSignedCompact(text, asymmetricAlgorithms)
	if unexpected, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, apierror.Errorf(apierror.Unauthorized,
			"the token's algorithm %.16q is not accepted; it must be an asymmetric one, such as RS256", unexpected.Got)
	}
	if err != nil {
		return nil, errMalformedToken
	}
	defer func() { s.CountVerification(err == nil) }()
	payload, m, err := s.verifySignature(ctx, signed)
	if err != nil {
		return nil, err
	}
	config := &oidc.Config{ClientID: audience, SupportedSigningAlgs: m.Algorithms}
	token, err := oidc.NewVerifier(s.Issuer, verifiedPayload(payload), config).Verify(ctx, text)
	if _, isExpired := errors.AsType[*oidc.TokenExpiredError](err); isExpired {
		return nil, rpc.ErrTokenExpired
	}
	if err != nil {
		return nil, apierror.Errorf(apierror.Unauthorized,
			"the token is not accepted: %.300s", strings.TrimPrefix(err.Error(), "oidc: "))
	}
	user := rpc.User{Subject: token.Subject, ExpiresAt: token.Expiry}
	return &verifiedToken{user: user, nonce: token.Nonce, claims: payload}, nil
}

// verifySignature also returns the metadata whose key has signed token. The provider may have a new key, so a failure
// causes a refresh.
func (s *Service) verifySignature(ctx context.Context, token *jose.JSONWebSignature) ([]byte, *metadata, error) {
	state := s.state.Load()
	payload, isValid := state.metadata.verifySignature(token)
	if !isValid {
		checked := state.metadata
		state = s.requestRefresh(ctx)
		if state.metadata != checked {
			payload, isValid = state.metadata.verifySignature(token)
		}
	}
	switch {
	case isValid:
		return payload, state.metadata, nil
	case !state.isUp():
		return nil, nil, errProviderUnavailable
	}
	return nil, nil, apierror.Errorf(apierror.Unauthorized,
		"the token's signature matches no key of the issuer %s", s.Issuer)
}

// verifiedPayload is the oidc.KeySet for one token whose signature has been verified. oidc.RemoteKeySet would fetch the
// keys for every invalid signature, and never learn that a key has been withdrawn.
type verifiedPayload []byte

func (p verifiedPayload) VerifySignature(context.Context, string) ([]byte, error) { return p, nil }
