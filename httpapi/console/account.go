package console

import (
	"net/http"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/auth"
)

type accountJSON struct {
	*auth.Key
	User *userJSON `json:"user,omitzero"`
}

type userJSON struct {
	Subject string `json:"subject"`
	Name    string `json:"name,omitzero"`
}

// newWhoamiHandler responds with the name, role and scope of the request's key and with its user, or with null,
// so that the console offers only what the key may do.
func newWhoamiHandler(dependencies *httpio.Dependencies) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		rc := dependencies.NewRequestContext(w, r)
		w.Header().Set("Cache-Control", "no-store")
		_ = rc.WriteJSON(http.StatusOK, findAccount(&rc))
	}
}

// findAccount returns nil if the request has no valid credential.
func findAccount(rc *httpio.RequestContext) *accountJSON {
	credential := httpio.ParseCredential(rc.Request.Header.Get("Authorization"), "Bearer")
	if key := rc.FindKey(credential); key != nil {
		return &accountJSON{Key: key}
	}
	if rc.SSO == nil {
		return nil
	}
	identity, key, err := rc.SSO.Authenticate(rc.Context(), credential)
	if err != nil {
		return nil
	}
	return &accountJSON{Key: key, User: &userJSON{Subject: identity.Subject, Name: identity.Name}}
}

// newSSOHandler responds with whether users can sign in through the identity provider.
func newSSOHandler(dependencies *httpio.Dependencies) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		rc := dependencies.NewRequestContext(w, r)
		w.Header().Set("Cache-Control", "no-store")
		_ = rc.WriteJSON(http.StatusOK, rc.SSO.CanSignIn())
	}
}
