package httpapi

import (
	"net/http"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/sso"
)

// maxSignInSize is small because a sign-in request is unauthenticated.
const maxSignInSize = 16 << 10

var errSignInDisabled = apierror.Errorf(apierror.NotFound, "a sign-in needs the settings oidc.issuer and oidc.clientId")

func (rc *requestContext) readSignIn(fieldNames []string, visit httpio.MemberVisitor) error {
	if !rc.SSO.CanSignIn() {
		return errSignInDisabled
	}
	// Reading the body removes the connection from the count of unauthenticated ones.
	rc.Writer.Header().Set("Connection", "close")
	rc.Writer.Header().Set("Cache-Control", "no-store")
	return rc.ReadObjectWithLimit(maxSignInSize, "a sign-in", fieldNames, visit)
}

func handleBeginSignIn(rc *requestContext) error {
	var redirectURI string
	var forceLogin bool
	err := rc.readSignIn([]string{"redirectUri", "forceLogin"}, func(name string, value jsondecode.Value) (err error) {
		if name == "redirectUri" {
			redirectURI, err = value.AsString()
		} else {
			forceLogin, err = value.AsBool()
		}
		return err
	})
	if err != nil {
		return err
	}
	authorization, err := rc.SSO.BeginSignIn(rc.Context(), redirectURI, forceLogin)
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, authorization)
}

var callbackFieldNames = []string{"redirectUri", "code", "state", "verifier"}

func handleCompleteSignIn(rc *requestContext) error {
	fields := map[string]string{}
	err := rc.readSignIn(callbackFieldNames, func(name string, value jsondecode.Value) (err error) {
		fields[name], err = value.AsString()
		return err
	})
	if err != nil {
		return err
	}
	session, err := rc.SSO.CompleteSignIn(rc.Context(), rc.Principal.Address, sso.Callback{
		RedirectURI: fields["redirectUri"], Code: fields["code"], State: fields["state"], Verifier: fields["verifier"],
	})
	if err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, session)
}

// handleSignOut needs no API key, because the user's key may have been deleted, and be created again later.
func handleSignOut(rc *requestContext) error {
	if !rc.SSO.CanSignIn() {
		return errSignInDisabled
	}
	token := httpio.ParseCredential(rc.Request.Header.Get("Authorization"), "Bearer")
	if err := rc.SSO.SignOut(rc.Context(), rc.Principal.Address, token); err != nil {
		return err
	}
	return rc.WriteStatus(http.StatusNoContent)
}
