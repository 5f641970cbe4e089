package azure

import (
	"net/http"
	"slices"
	"testing"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

func TestNoErrorIsRetriedIfTheCommandMayHaveRun(t *testing.T) {
	retriedStatuses := []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable}
	for _, code := range append(slices.Clone(apierror.Codes), "a_future_code") {
		for _, delivery := range []rpc.Delivery{rpc.Sent, rpc.Acknowledged, ""} {
			selected := selectHubError(code, delivery)
			if slices.Contains(retriedStatuses, selected.getStatusCode()) || selected == hubNotOnline {
				t.Errorf("%s with delivery %q is %v", code, delivery, selected)
			}
		}
	}
}

func TestUnsentCommandKeepsItsCause(t *testing.T) {
	for code, expected := range map[apierror.Code]int{
		apierror.DeviceOffline: 404103, apierror.DeviceBusy: 429001, apierror.GatewayBusy: 429001,
		apierror.RateLimited: 429001, apierror.Unavailable: 503001, apierror.Timeout: 504101,
	} {
		if actual := selectHubError(code, rpc.NotSent).code; actual != expected {
			t.Errorf("%s is %d, expected %d", code, actual, expected)
		}
	}
}
