package client_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/twoway/twoway/client"
)

func newStaticHandler(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestUnknownDeliveryReportsMayHaveRunWithoutRetry(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.Handler
		code    client.Code
	}{
		"a login page":    {newStaticHandler(http.StatusOK, "text/html", "Log in"), client.UnexpectedAnswer},
		"a proxy's error": {newStaticHandler(http.StatusBadGateway, "text/plain", "no backend"), client.UnexpectedAnswer},
		"a redirect":      {http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect), client.UnexpectedAnswer},
		"no stated delivery": {
			newStaticHandler(http.StatusServiceUnavailable, "application/problem+json",
				`{"status":503,"code":"unavailable"}`),
			client.Unavailable,
		},
		"a disconnect": {
			http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), client.CutOff,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/readyz" {
					_, _ = io.WriteString(w, "{}")
					return
				}
				calls.Add(1)
				c.handler.ServeHTTP(w, r)
			}))
			defer server.Close()
			gateway, err := client.New(server.URL, client.Options{})
			if err != nil {
				t.Fatal(err)
			}
			// net/http would repeat a request that has an idempotency key, if its connection was used before.
			if err := gateway.Ready(t.Context()); err != nil {
				t.Fatal(err)
			}
			_, err = gateway.Call(t.Context(), "door", client.Command{Method: "unlock", IdempotencyKey: "k"})
			if !errors.Is(err, c.code) || !client.MayHaveRun(err) || calls.Load() != 1 {
				t.Errorf("the error is %#v after %d requests, expected %s after one", err, calls.Load(), c.code)
			}
		})
	}
}
