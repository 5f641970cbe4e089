package e2e

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/e2e/checker"
	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/base/apierror"
)

// runDirectMethod calls a device through /twins, and sometimes lets the call wait for it.
func runDirectMethod(c *recordingClient) {
	command := c.newCommand(c.chooseDevice())
	if command.Binary { // a direct method's payload is JSON
		c.sendCall(command)
		return
	}
	responseTimeout := command.Timeout
	if choosePercent(c.random, 30) {
		command.WaitForDevice = true
		command.ReplyTimeout = responseTimeout
		command.Timeout += time.Second
	}
	command.Keyed = choosePercent(c.random, 25)
	c.registerCommand(command)
	body := fmt.Sprintf(`{"methodName":%q,"payload":%s,"responseTimeoutInSeconds":%g,"connectTimeoutInSeconds":%g}`,
		command.Method, command.params, responseTimeout.Seconds(), (command.Timeout - responseTimeout).Seconds())
	response, request := c.sendRequest(command.Key, command.Timeout, http.MethodPost, getMethodsPath(command.Device), body,
		buildIdempotencyHeaders(command)...)
	request.TransactionID = response.getTransactionID()
	request.Replayed = response.header.Get("Idempotent-Replayed") == "true"
	var problem gjson.Result
	switch {
	case response.status == http.StatusOK:
		request.Reply = extractMethodReply(response)
		if gjson.Get(response.body, "status").Int() >= http.StatusBadRequest {
			problem = gjson.Parse(`{"code":"device_error","delivery":"acknowledged"}`)
			request.Status = http.StatusBadGateway
		}
	case response.err == nil:
		problem = convertHubError(response)
		request.Status = httpio.GetStatusCode(apierror.Code(problem.Get("code").Str))
	}
	c.recordRequest(checker.Call, command.Name, request, problem)
}

// extractMethodReply returns the bytes that the device has published.
func extractMethodReply(response *apiResponse) string {
	payload := gjson.Get(response.body, "payload")
	binaryReply := must(base64.StdEncoding.DecodeString(response.getField("payloadBase64")))
	return cmp.Or(string(binaryReply), payload.Str, payload.Raw)
}

// convertHubError returns the fields of the equivalent problem. A status on which Azure's SDKs repeat the request
// counts as the delivery not_sent, which the checker then verifies.
func convertHubError(response *apiResponse) gjson.Result {
	message := gjson.Parse(response.getField("Message"))
	delivery := message.Get("info.delivery").Str
	switch response.status {
	case http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable:
		delivery = "not_sent"
	}
	return gjson.Parse(fmt.Sprintf(`{"code":%q,"delivery":%q,"detail":%s}`,
		message.Get("info.code").Str, delivery, cmp.Or(message.Get("message").Raw, `""`)))
}
