package thingsboard

import (
	"net/http"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/inbound"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/profile"
	deviceapi "github.com/twoway/twoway/mqttbridge/thingsboard"
)

const clientRPCRoute = "POST /api/v1/{token}/rpc"

// handleClientRPC serves a device's call to a handler. As in ThingsBoard, a failure of the call has the status 200.
func handleClientRPC(rc *requestContext) error {
	results := make(chan inbound.Result, 1)
	err := rc.visitDeviceBody(func(body []byte) error {
		rc.startInboundCall(body, results)
		return nil
	})
	if err != nil {
		return err
	}
	result, hasResult := <-results // the handler's timeout bounds the wait
	if !hasResult || !rc.isTokenValid() {
		return errTokenRevoked
	}
	if result.Code == apierror.NoHandler {
		rc.recordUnsupported(clientRPCRoute, deviceapi.ClientRPCUnsupported)
	}
	rc.api.Bridge.Trace(rc.device.ID, transport.Out, transport.HTTP,
		&profile.Message{Topic: clientRPCRoute, Payload: result.Body})
	status := http.StatusOK
	if result.Code == apierror.InvalidRequest || result.Code == apierror.TooLarge {
		status = httpio.GetStatusCode(result.Code)
	}
	rc.Write(status, httpio.ContentTypeJSON, result.Body)
	return nil
}

// startInboundCall closes results if the device is deleted during the call.
func (rc *requestContext) startInboundCall(body []byte, results chan<- inbound.Result) {
	bridge := rc.api.Bridge
	bridge.Trace(rc.device.ID, transport.In, transport.HTTP, &profile.Message{Topic: clientRPCRoute, Payload: body})
	bridge.Inbound.Start(&inbound.Call{
		Device: rc.device.ID, Payload: body, Size: len(body),
		Trace:   tracecontext.ParseHeader(rc.Request.Header),
		Respond: func(result inbound.Result) { results <- result }, OnDeviceDeleted: func() { close(results) },
	})
}
