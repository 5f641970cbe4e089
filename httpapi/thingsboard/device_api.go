package thingsboard

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// These are the routes of devices that use HTTP. Their paths hold the token,
// so logs, traces and diagnostics get the route pattern and never the path.

const (
	defaultPollTimeout = time.Minute
	maxPollTimeout     = 5 * time.Minute
)

var errTokenRevoked = apierror.Errorf(apierror.Forbidden,
	"the device was deleted or disabled, or its token was changed")

func (a *API) withDevice(handle handlerFunc) http.HandlerFunc {
	return a.newHandler(func(rc *requestContext) (err error) {
		credentials := registry.Credentials{Username: rc.GetPathParam("token")}
		rc.device, err = a.Bridge.Devices.Authenticate(credentials)
		if err != nil {
			return err
		}
		if rc.device == nil || rc.device.Disabled {
			a.Bridge.ConnectionLog.RecordFailedLogin(rc.describeFailedLogin(credentials))
			return rc.WriteStatus(http.StatusUnauthorized)
		}
		rc.SetDevice(rc.device.ID)
		return handle(rc)
	})
}

// describeFailedLogin is for a request whose device is nil or disabled.
func (rc *requestContext) describeFailedLogin(credentials registry.Credentials) *transport.FailedLogin {
	login := &transport.FailedLogin{Address: rc.Request.RemoteAddr, Protocol: "HTTP", IsHTTP: true}
	if rc.device == nil {
		login.Reason = "the token matches no device"
		login.Credentials = credentials
		login.HasBadCredentials = true
	} else {
		login.Reason = "the device is disabled; an admin can enable it"
		login.DeviceID = rc.device.ID
	}
	return login
}

func (rc *requestContext) checkToken() (graceEndsAt time.Time, isValid bool) {
	current, _ := rc.api.Bridge.Devices.Find(rc.device.ID)
	return current.CheckToken(rc.device.TokenHash)
}

func (rc *requestContext) isTokenValid() bool {
	_, isValid := rc.checkToken()
	return isValid
}

// newPollContext returns a context that ends after the timeout in the query, or when the gateway shuts down.
func (rc *requestContext) newPollContext() (context.Context, context.CancelFunc, error) {
	timeout := defaultPollTimeout
	if text := rc.Request.URL.Query().Get("timeout"); text != "" && text != "0" {
		milliseconds, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, nil, apierror.Invalidf("timeout must be a number of milliseconds")
		}
		timeout = min(time.Duration(milliseconds)*time.Millisecond, maxPollTimeout)
	}
	ctx, release := rc.WithShutdown()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	return ctx, func() {
		cancel()
		release()
	}, nil
}

func (rc *requestContext) writePollTimeout() error {
	if !rc.isTokenValid() {
		return errTokenRevoked
	}
	return rc.WriteStatus(http.StatusRequestTimeout)
}

func handlePoll(rc *requestContext) error {
	ctx, cancel, err := rc.newPollContext()
	if err != nil {
		return err
	}
	defer cancel()
	command, ok := rc.api.Polls.Next(ctx, rc.device.ID, rc.Request.RemoteAddr, rc.checkToken)
	if !ok {
		return rc.writePollTimeout()
	}
	message := &profile.Message{Topic: "GET /api/v1/{token}/rpc", Payload: command.Body}
	rc.api.Bridge.Trace(rc.device.ID, transport.Out, transport.HTTP, message)
	rc.Writer.Header().Set("Cache-Control", "no-store") // a cache would repeat the command
	rc.Writer.Header().Set("Content-Length", strconv.Itoa(len(command.Body)))
	rc.Write(http.StatusOK, httpio.ContentTypeJSON, command.Body)
	if err := http.NewResponseController(rc.Writer).Flush(); err == nil {
		command.Delivered(rpc.Sent)
	}
	return nil
}

func handleReply(rc *requestContext) error {
	id := rc.GetPathParam("id")
	releaseSlot, err := rc.AcquireBodySlot()
	if err != nil {
		return err
	}
	defer releaseSlot()
	rc.IsPriority = true // its call has been admitted
	body, err := rc.ReadBody(rc.Sizes.Reply, "sizes.reply")
	defer body.Release()
	reply := mqttbridge.InboundMessage{
		Topic: "POST /api/v1/{token}/rpc/{id}", Payload: body.Bytes, Size: len(body.Bytes),
	}
	if err != nil {
		if apierror.AsError(err).Code != apierror.TooLarge {
			return err
		}
		reply.Size = max(int(rc.Request.ContentLength), rc.Sizes.Reply+1)
	}
	if !rc.isTokenValid() { // as in visitDeviceBody
		return errTokenRevoked
	}
	rc.api.Bridge.Trace(rc.device.ID, transport.In, transport.HTTP, &reply.Message)
	rc.api.Bridge.HandleReplyWithID(rc.device.ID, profile.ThingsBoardPoll, id, &reply)
	if err != nil {
		return err
	}
	return rc.WriteStatus(http.StatusOK)
}

func handleReport(rc *requestContext, name string) error {
	if rc.api.Report == nil {
		return apierror.Errorf(apierror.Unavailable,
			"telemetry and attributes are republished on the bundled broker, "+
				"which is off; start the gateway with --mqtt")
	}
	err := rc.visitDeviceBody(func(body []byte) error { return rc.api.Report(rc.device.ID, name, body) })
	if err != nil {
		return err
	}
	return rc.WriteStatus(http.StatusOK)
}

// visitDeviceBody reads the body of a device's request, which is valid only until visit returns.
func (rc *requestContext) visitDeviceBody(visit func(body []byte) error) error {
	releaseSlot, err := rc.AcquireBodySlot()
	if err != nil {
		return err
	}
	defer releaseSlot()
	body, err := rc.ReadBody(rc.Sizes.Body, "sizes.body")
	if err != nil {
		return err
	}
	defer body.Release()
	if !rc.isTokenValid() { // the body may have arrived long after the header
		return errTokenRevoked
	}
	return visit(body.Bytes)
}

func (rc *requestContext) recordUnsupported(route, reason string) {
	rc.api.Bridge.Diagnostics.Add(rc.device.ID, transport.Unsupported, route, reason)
}
