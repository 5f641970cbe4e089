package azure

import (
	"cmp"
	"strings"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	sas "github.com/twoway/twoway/mqttbridge/azure"
)

var (
	errNoCredential = apierror.Errorf(apierror.Unauthorized,
		"the header Authorization must hold a policy's SAS token, or Bearer and a valid API key")
	errNoPolicy = apierror.Errorf(apierror.Unauthorized,
		"the SAS token has no skn, so it is a device's token; sign one with the connection string of an API key")
	errBadSignature = apierror.Errorf(apierror.Unauthorized,
		`the SAS token is not signed by the policy in its skn; create an API key with "sas":true, `+
			"and use its connectionString")
	errOtherResource = apierror.Errorf(apierror.Unauthorized, "the SAS token's sr does not cover this device")
)

// authenticate sets the key of a request for deviceID. calls.Service checks the key's scope.
func (rc *requestContext) authenticate(tokens *tokenCache, deviceID string) (err error) {
	var key *auth.Key
	header := rc.Request.Header.Get("Authorization")
	if strings.HasPrefix(header, sas.TokenPrefix) && rc.Anonymous == nil {
		key, err = rc.findPolicyKey(tokens, header, deviceID)
	} else {
		key, err = rc.FindBearerKey()
	}
	switch {
	case err != nil:
		return err
	case key == nil:
		return cmp.Or(rc.Keys.ExplainRejection(httpio.ParseCredential(header, "Bearer")), error(errNoCredential))
	}
	rc.SetKey(key)
	return key.CheckRead()
}

// findPolicyKey returns the API key that has signed a SAS token, or an error.
func (rc *requestContext) findPolicyKey(tokens *tokenCache, text, deviceID string) (*auth.Key, error) {
	if cached := tokens.findToken(text); cached != nil {
		if key := rc.Keys.FindByHash(cached.secretHash); key != nil && key.ID == cached.keyID {
			return key, checkClaims(&cached.Token, deviceID)
		}
	}
	token, err := sas.ParseToken(text)
	if err != nil {
		return nil, apierror.Errorf(apierror.Unauthorized, "%v", err)
	}
	if err := checkClaims(&token, deviceID); err != nil {
		return nil, err
	}
	key, err := rc.Keys.AuthenticateSAS(token.Policy, token.IsSignedWith)
	if key == nil {
		return nil, cmp.Or(err, error(errBadSignature))
	}
	tokens.addToken(text, token, key)
	return key, nil
}

// checkClaims validates everything of token but its signature.
func checkClaims(token *sas.Token, deviceID string) error {
	switch {
	case token.Policy == "":
		return errNoPolicy
	case token.IsExpired(time.Now()):
		return apierror.Errorf(apierror.Unauthorized, "the SAS token expired at %s; check the caller's clock",
			token.ExpiresAt.UTC().Format(time.RFC3339))
	case !token.CoversDevice(deviceID):
		return errOtherResource
	}
	return nil
}
