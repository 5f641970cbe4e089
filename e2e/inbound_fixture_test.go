package e2e

import (
	"net/http"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"
)

// A handlerBackend serves the methods check*. It responds with the params of a call, except for the methods that
// buildResponse names.
type handlerBackend struct {
	*receiver
	slowCallIDs chan string   // receives the transaction id of each checkSlowly
	releases    chan struct{} // each value completes one checkSlowly
}

// addHandlerBackend registers a new backend as the handler "pins", whose timeout outlasts a test.
func (g *gateway) addHandlerBackend() *handlerBackend {
	g.t.Helper()
	h := &handlerBackend{startReceiver(g.t), make(chan string, 64), make(chan struct{}, 64)}
	h.setResponder(h.buildResponse)
	h.addHandler(g, "pins", `"methods":["check*"],"timeout":"1m"`)
	return h
}

func (h *handlerBackend) buildResponse(request *receivedRequest) (status int, body string) {
	params := gjson.Get(request.body, "params")
	switch request.getField("method") {
	case "checkBody":
		return http.StatusOK, request.body
	case "checkStatus":
		return http.StatusInternalServerError, params.Raw
	case "checkAbort":
		panic(http.ErrAbortHandler)
	case "checkSize":
		return http.StatusOK, strings.Repeat("\x00", int(params.Int()))
	case "checkSlowly":
		h.slowCallIDs <- request.getField("transactionId")
		select {
		case <-h.releases:
		case <-request.ctx.Done():
		}
	}
	return http.StatusOK, params.Raw
}

// waitForSlowRequest returns the transaction id of the next checkSlowly.
func (h *handlerBackend) waitForSlowRequest() string {
	h.t.Helper()
	return receiveWithTimeout(h.t, "a request to the handler", h.slowCallIDs)
}

func (h *handlerBackend) releaseSlowRequest() { h.releases <- struct{}{} }

func (h *handlerBackend) assertRequestCount(expected int) {
	h.t.Helper()
	if actual := len(h.listRequests()); actual != expected {
		h.t.Fatalf("the handler has received %d requests, expected %d", actual, expected)
	}
}

// An invoker is a native device that calls handlers.
type invoker struct {
	*mqttClient
	prefix string // of its topics, up to rpc/
}

// connectInvoker connects a registered device, and subscribes to its results.
func (g *gateway) connectInvoker(id string, options ...connectOption) *invoker {
	g.t.Helper()
	c := connectMQTT(g.t, g.mqtt, append([]connectOption{withUsername(getToken(id))}, options...)...)
	device := &invoker{c, "devices/" + id + "/rpc/"}
	device.mustSubscribe(device.prefix+"result/+", 0)
	return device
}

func formatInvocation(method, params string) string {
	return `{"method":"` + method + `","params":` + params + `}`
}

func formatErrorResult(code string) string { return `{"error":{"code":"` + code + `"}}` }

func (d *invoker) newInvocation(n, method, params string) *packets.Packet {
	return newMessage(d.prefix+"invoke/"+n, formatInvocation(method, params))
}

func (d *invoker) assertResult(n, expected string) {
	d.t.Helper()
	d.assertMessage(d.prefix+"result/"+n, expected)
}

// assertInvocation calls method at QoS 0, and checks that the next message is its result.
func (d *invoker) assertInvocation(n, method, params, expected string) {
	d.t.Helper()
	d.publishQoS0(d.newInvocation(n, method, params))
	d.assertResult(n, expected)
}

const invokeLockLogLine = "this node receives the calls from devices"

// waitForInvokeLock returns a running node that has subscribed to the invoke topics of an external broker.
func (c *cluster) waitForInvokeLock() (holder *gateway) {
	c.t.Helper()
	waitUntil(c.t, "a node receives the calls from devices", func() bool {
		for _, node := range c.nodes {
			if node.isRunning() && strings.Contains(node.getOutput(), invokeLockLogLine) {
				holder = node
			}
		}
		return holder != nil
	})
	return holder
}
