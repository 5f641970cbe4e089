package thingsboard

import (
	"context"
	"net/http"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	deviceapi "github.com/twoway/twoway/mqttbridge/thingsboard"
)

// The gateway stores neither attributes nor claims. These routes respond as ThingsBoard does when it has nothing to
// send, because its SDKs treat any other status as fatal.

// maxAttributePolls caps the requests of one device that wait for an attribute update.
const maxAttributePolls = 8

func handleGetAttributes(rc *requestContext) error {
	rc.recordUnsupported("GET /api/v1/{token}/attributes", deviceapi.AttributesUnsupported)
	rc.Write(http.StatusOK, httpio.ContentTypeJSON, []byte("{}"))
	return nil
}

// handlePollAttributes waits out its timeout, since an SDK repeats the request without a delay.
func handlePollAttributes(rc *requestContext) error {
	ctx, cancel, err := rc.newPollContext()
	if err != nil {
		return err
	}
	defer cancel()
	expiredCtx, expire := context.WithCancel(ctx) // makes Acquire fail instead of waiting
	expire()
	release, err := rc.api.attributePolls.Acquire(expiredCtx, rc.device.ID, maxAttributePolls)
	if err != nil {
		return apierror.Errorf(apierror.RateLimited,
			"the device has %d other requests for attribute updates in progress", maxAttributePolls)
	}
	defer release()
	rc.recordUnsupported("GET /api/v1/{token}/attributes/updates", deviceapi.AttributesUnsupported)
	<-ctx.Done()
	return rc.writePollTimeout()
}

func handleClaim(rc *requestContext) error {
	rc.recordUnsupported("POST /api/v1/{token}/claim", deviceapi.TopicUnsupported)
	return rc.WriteStatus(http.StatusOK)
}
