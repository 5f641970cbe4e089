package httpapi

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/httpapi/httpio"
)

func TestUnhealthyNodeInvitesNoRetryOfAKeyedDirectMethod(t *testing.T) {
	api := &API{Dependencies: &httpio.Dependencies{}}
	handler := api.RejectWhileUnhealthy(func() error { return errors.New("stale") }, http.NotFoundHandler())
	for _, c := range []struct {
		header    http.Header
		status    int
		errorName string
	}{
		{http.Header{}, http.StatusServiceUnavailable, "ServiceUnavailable"},
		{http.Header{"Idempotency-Key": {"earlier"}}, http.StatusGatewayTimeout, "GatewayTimeout"},
	} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/twins/lamp/methods", nil)
		request.Header = c.header
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, request)
		if response.Code != c.status || response.Header().Get("Iothub-Errorcode") != c.errorName {
			t.Errorf("with %v the response is %d %s, expected %d %s",
				c.header, response.Code, response.Body, c.status, c.errorName)
		}
	}
}

func TestUnhealthyNodeReportsNotSentOnlyForANewCommand(t *testing.T) {
	api := &API{Dependencies: &httpio.Dependencies{}}
	handler := api.RejectWhileUnhealthy(func() error { return errors.New("stale") }, http.NotFoundHandler())
	for route, expected := range map[string]string{
		"POST /twoway/lamp": "not_sent", "GET /calls/id": "", "DELETE /calls/id": "",
	} {
		method, path, _ := strings.Cut(route, " ")
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), method, path, nil))
		actual := gjson.Get(response.Body.String(), "delivery").String()
		if response.Code != http.StatusServiceUnavailable || actual != expected {
			t.Errorf("%s gets %d %s, expected 503 with the delivery %q", route, response.Code, response.Body, expected)
		}
	}
}
