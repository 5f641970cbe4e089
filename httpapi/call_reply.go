package httpapi

import (
	"net/http"
	"slices"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
)

// handleGetReply responds with the bytes of a call's reply. A browser executes neither of its two content types.
func handleGetReply(rc *requestContext) error {
	r, err := rc.findCall(rc.GetPathParam("id"))
	switch {
	case err != nil:
		return err
	case r.IsRedacted:
		return apierror.Errorf(apierror.Forbidden, "the role of key %q may not read replies", rc.Principal.Name)
	case !r.HasReply():
		rc.writeProblem(newCallProblem(r, apierror.Errorf(apierror.NotFound,
			"call %s has no reply; its state is %s", r.ID, r.State)))
		return nil
	}
	rc.SetCallHeaders(record.CallResult{Record: r})
	switch {
	case r.TrailingNULCount > 0:
		body := slices.Concat(r.Body, make([]byte, r.TrailingNULCount))
		return rc.WriteWithinLimit(http.StatusOK, httpio.ContentTypeBinary, body)
	case r.JSON:
		return rc.WriteWithinLimit(http.StatusOK, httpio.ContentTypeJSON, r.Body)
	}
	return rc.WriteWithinLimit(http.StatusOK, httpio.ContentTypeBinary, r.Body)
}
