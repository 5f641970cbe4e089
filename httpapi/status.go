package httpapi

import (
	"net/http"

	"github.com/twoway/twoway/internal/status"
)

func handleGetStatus(rc *requestContext) error {
	return rc.WriteJSON(http.StatusOK, &struct {
		status.Status
		KeepKeyedSeconds float64 `json:"keepKeyedSeconds"`
	}{rc.api.Devices.GetStatus(rc.Principal), rc.api.Calls.GetIdempotencyKeyTTL().Seconds()})
}

func handleGetMetrics(rc *requestContext) error {
	handler, err := rc.api.Admin.GetMetricsHandler(rc.Principal)
	if err != nil {
		return err
	}
	rc.ExtendWriteDeadline()
	handler.ServeHTTP(rc.Writer, rc.Request)
	return nil
}

func handleGetHealth(rc *requestContext) error {
	return rc.WriteJSON(http.StatusOK, map[string]string{"status": "ok"})
}

func handleGetReadiness(rc *requestContext) error {
	if err := rc.api.Devices.CheckReady(); err != nil {
		return err
	}
	return rc.WriteJSON(http.StatusOK, map[string]string{"status": "ready"})
}
