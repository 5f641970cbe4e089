package httpapi

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/twoway/twoway/httpapi/azure"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/loopback"
	"github.com/twoway/twoway/rpc"
)

// RejectWhileUnhealthy rejects every request except /healthz while checkHealth returns an error.
func (a *API) RejectWhileUnhealthy(checkHealth func() error, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := checkHealth()
		if err == nil || r.URL.Path == "/healthz" {
			next.ServeHTTP(w, r)
			return
		}
		p := newProblem(err)
		p.Delivery = getRejectedDelivery(r)
		rc := a.newRequestContext(w, r)
		if strings.HasPrefix(r.URL.Path, azure.PathPrefix) {
			azure.WriteError(&rc.RequestContext, p.cause, p.Delivery, "")
		} else {
			rc.writeProblem(p)
		}
	})
}

// getRejectedDelivery returns the delivery of a request that is rejected unread. A lookup or a cancellation has none,
// since its client would take not_sent for the delivery of the command that it names.
func getRejectedDelivery(r *http.Request) rpc.Delivery {
	switch {
	case r.Method != http.MethodPost && r.Method != http.MethodPatch:
		return ""
	case r.Header["Idempotency-Key"] != nil:
		return rpc.Sent // an earlier request with that key may have run
	}
	return rpc.NotSent
}

// RejectNonLocal protects a gateway that needs no API key from cross-site requests and DNS rebinding.
func (a *API) RejectNonLocal(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if loopback.IsHost((&url.URL{Host: r.Host}).Hostname()) && isSameOrigin(r) {
			next.ServeHTTP(w, r)
			return
		}
		err := apierror.Errorf(apierror.Forbidden, "the demo accepts only requests made to localhost, "+
			"and none from another site's page; use gateway serve for that")
		a.newRequestContext(w, r).writeProblem(newProblem(err))
	})
}

func isSameOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	site := r.Header.Get("Sec-Fetch-Site")
	return (origin == "" || origin == "http://"+r.Host) && (site == "" || site == "same-origin" || site == "none")
}
