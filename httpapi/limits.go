package httpapi

import (
	"net/http"

	"github.com/twoway/twoway/rpc"
)

func handleGetLimits(rc *requestContext) error {
	limits, overrides := rc.api.Admin.GetLimits()
	return rc.WriteJSON(http.StatusOK, &struct {
		rpc.Limits
		Overrides []string `json:"overrides"`
	}{limits, overrides})
}

func handlePatchLimits(rc *requestContext) error {
	changes := nullableScalars{}
	if err := rc.ReadObject(nil, changes.setField); err != nil {
		return err
	}
	if err := rc.api.Admin.PatchLimits(rc.Context(), rc.Principal, changes); err != nil {
		return err
	}
	return handleGetLimits(rc)
}
