package httpapi

import (
	"net/http"
	"time"

	"github.com/twoway/twoway/internal/history"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/status"
)

func handleGetDevice(rc *requestContext) error { return rc.writeDevice(rc.GetPathParam("device"), "") }

func (rc *requestContext) writeDevice(id, generatedToken string) error {
	device, deviceStatus, err := rc.api.Devices.Diagnose(rc.Principal, id)
	if err != nil {
		return err
	}
	activity := rc.api.Devices.GetActivity(rc.Context(), id, &deviceStatus.Diagnosis)
	graceEndsAt := device.PreviousTokens.GetGraceEnd(time.Now())
	var revision string
	if rc.Principal.CanReadLogins() { // the revision of a redacted device would match no stored one
		revision = device.ComputeRevision()
	}
	return rc.WriteJSON(http.StatusOK, &struct {
		registry.Device
		Token string `json:"token,omitempty"`
		status.DeviceStatus
		LastSeenAt      time.Time            `json:"lastSeenAt,omitzero"`
		LastFailedLogin *history.FailedLogin `json:"lastFailedLogin,omitzero"`
		GraceEndsAt     time.Time            `json:"graceEndsAt,omitzero"`
		Revision        string               `json:"revision,omitempty"`
	}{
		*device, generatedToken, deviceStatus, normalizeLastSeen(activity.LastSeenAt), activity.LastFailedLogin,
		graceEndsAt, revision,
	})
}

func handleDeleteDevice(rc *requestContext) error {
	if err := rc.api.Devices.Delete(rc.Context(), rc.Principal, rc.GetPathParam("device")); err != nil {
		return err
	}
	return rc.WriteStatus(http.StatusNoContent)
}

// normalizeLastSeen truncates seenAt to the precision of a diagnosis's lastPacketAt.
func normalizeLastSeen(seenAt time.Time) time.Time { return seenAt.UTC().Truncate(time.Millisecond) }
