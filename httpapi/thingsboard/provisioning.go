package thingsboard

import (
	"net/http"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	deviceapi "github.com/twoway/twoway/mqttbridge/thingsboard"
)

// handleProvision responds to a rejection with 200, as ThingsBoard does, unless a later retry may succeed.
func handleProvision(rc *requestContext) error {
	// Reading the body removes the connection from the count of unauthenticated ones.
	rc.Writer.Header().Set("Connection", "close")
	body, err := rc.ReadBody(maxLoginSize, "a provisioning request")
	if err != nil {
		return err
	}
	defer body.Release()
	result := deviceapi.Provision(rc.Context(), rc.api.Provisioner, rc.Principal.Address, body.Bytes)
	status := http.StatusOK
	switch err := result.Err; {
	case err == nil:
	case result.IsMalformed || err.Code == apierror.RateLimited || err.Code == apierror.Unavailable:
		status = httpio.GetStatusCode(err.Code)
		rc.SetRetryAfter(err)
	}
	rc.Writer.Header().Set("Cache-Control", "no-store")
	rc.Write(status, httpio.ContentTypeJSON, result.Body)
	return nil
}
