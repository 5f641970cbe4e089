package httpio

import (
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/sso"
)

// FindKeyOrToken is FindKey for a credential that may also be a user's token, in which case it sets Principal.User.
// It returns an error only for a rejected token, and neither a key nor an error for any other unknown credential.
func (rc *RequestContext) FindKeyOrToken(credential string) (*auth.Key, error) {
	if rc.SSO == nil || !sso.IsToken(credential) {
		return rc.FindKey(credential), nil
	}
	identity, key, err := rc.SSO.Authenticate(rc.Context(), credential)
	if err == nil {
		rc.Principal.User = &identity.User
		rc.identity = identity
		return key, nil
	}
	if key := rc.FindKey(credential); key != nil { // the built-in key may be any text
		return key, nil
	}
	return nil, err
}
