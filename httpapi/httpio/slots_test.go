package httpio

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/jsondecode"
)

// newListRequest returns a request of a new key, and a function that disconnects its client.
func newListRequest(t *testing.T) (rc *RequestContext, disconnect func()) {
	key := &auth.Key{Name: "app"}
	key.Activate("id", nil)
	ctx, disconnect := context.WithCancel(t.Context())
	dependencies := &Dependencies{Settings: DefaultSettings()}
	request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/calls", nil)
	rc = new(dependencies.NewRequestContext(httptest.NewRecorder(), request))
	rc.SetKey(key)
	return rc, disconnect
}

// acquireAllListSlots returns a function that releases one of them.
func acquireAllListSlots(t *testing.T, rc *RequestContext) (release func()) {
	t.Helper()
	for range maxListsPerKey {
		var err error
		release, err = rc.AcquireListSlot()
		if err != nil {
			t.Fatal(err)
		}
	}
	return release
}

func TestWaitForAListSlotEndsWithItsRequest(t *testing.T) {
	for _, test := range []struct {
		name                           string
		revokes, releases, disconnects bool
		expected                       error
	}{
		{name: "revocation", revokes: true, expected: auth.ErrKeyRevoked},
		{name: "revocation as a slot is released", revokes: true, releases: true, expected: auth.ErrKeyRevoked},
		{name: "disconnect", disconnects: true, expected: context.Canceled},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rc, disconnect := newListRequest(t)
				release := acquireAllListSlots(t, rc)
				startedAt := time.Now()
				results := make(chan error)
				go func() {
					results <- rc.RunUntilRevoked(func() error {
						_, err := rc.AcquireListSlot()
						return err
					})
				}()
				synctest.Wait()
				if test.revokes {
					rc.Principal.Revoke()
				}
				if test.releases {
					release()
				}
				if test.disconnects {
					disconnect()
				}
				err := <-results
				if elapsed := time.Since(startedAt); !errors.Is(err, test.expected) || elapsed > 0 {
					t.Errorf("AcquireListSlot returned %v after %v, expected %v at once", err, elapsed, test.expected)
				}
			})
		})
	}
}

func TestHalfClosedClientGetsAFreeListSlot(t *testing.T) {
	rc, disconnect := newListRequest(t)
	disconnect() // a half-close ends the request's context too
	acquireAllListSlots(t, rc)
}

func TestAKeyDecodesOneLargeBodyForEachProcessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dependencies := &Dependencies{Settings: DefaultSettings(), Sizes: DefaultSizes()}
		unblock := make(chan struct{})
		var startedCount atomic.Int64
		startDecoding := func(keyName string, size int) {
			key := &auth.Key{Name: keyName}
			key.Activate("id", nil)
			rc := dependencies.NewRequestContext(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil))
			rc.SetKey(key)
			go func() {
				err := rc.DecodeJSON([]byte("{}"+strings.Repeat(" ", size-2)), func(r *jsondecode.Reader) error {
					startedCount.Add(1)
					<-unblock
					return r.ReadObject(nil, nil)
				})
				if err != nil {
					t.Error(err)
				}
			}()
		}
		assertStartedCount := func(description string, expected int) {
			synctest.Wait()
			if actual := startedCount.Load(); actual != int64(expected) {
				t.Errorf("%s: %d bodies have started, expected %d", description, actual, expected)
			}
		}

		slotCount := runtime.GOMAXPROCS(0)
		for range slotCount + 3 {
			startDecoding("flood", maxSmallBodySize+1)
		}
		assertStartedCount("large bodies of one key", slotCount)
		startDecoding("flood", maxSmallBodySize)
		startDecoding("other", maxSmallBodySize+1)
		assertStartedCount("a small body, and a large one of another key", slotCount+2)
		close(unblock)
		assertStartedCount("after the first ones have ended", slotCount+5)
	})
}
