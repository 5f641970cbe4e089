package e2e

import (
	"bufio"
	"context"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"github.com/tidwall/gjson"

	"github.com/twoway/twoway/e2e/checker"
	"github.com/twoway/twoway/internal/base/timeutil"
)

// maxStreamTime makes the event stream resume often, and leave a node that is paused.
const maxStreamTime = 3 * time.Second

// startBackends adds a webhook and a handler on backend, and follows /events. All are limited to the devices of the
// random traffic.
func (r *robustnessRun) startBackends(backend *receiver) (stop func()) {
	deviceIDs := []string{controlDeviceSpec.id}
	for _, spec := range deviceSpecs {
		deviceIDs = append(deviceIDs, spec.id)
	}
	var attemptedIDs sync.Map
	backend.setResponder(func(request *receivedRequest) (int, string) {
		if request.endpoint == "handler" {
			return r.serveInvocation(request)
		}
		_, isRetry := attemptedIDs.LoadOrStore(request.id, true)
		if !isRetry && rand.IntN(20) == 0 {
			return http.StatusInternalServerError, ""
		}
		r.recordEvent(checker.Webhook, request.id, gjson.Get(request.body, "data"))
		return http.StatusNoContent, ""
	})
	g := r.nodes[0].Load()
	backend.addWebhook(g, "webhook", fmt.Sprintf(`"events":["call"],"devices":%s`, must(json.Marshal(deviceIDs))))
	backend.addHandler(g, "handler", `"methods":["*"]`)

	client := r.newClient(0)
	client.createKey(checker.Key{Name: "events", Role: "viewer", Devices: deviceIDs}).assertStatus(http.StatusCreated)
	lastID := client.readEvents(context.Background(), g, "", 0)
	if lastID == "" {
		r.t.Fatal("GET /events returned no position")
	}
	workers, ctx, stop := startWorkers()
	workers.Go(func() {
		for ctx.Err() == nil {
			lastID = client.readEvents(ctx, r.chooseGateway(client.random), lastID, maxStreamTime)
			timeutil.Sleep(ctx, 50*time.Millisecond)
		}
	})
	return stop
}

// readEvents records the stored calls after lastID for about duration, and returns the id from which to resume.
func (c *recordingClient) readEvents(ctx context.Context, g *gateway, lastID string, duration time.Duration) string {
	ctx, cancel := context.WithTimeout(ctx, testTimeout)
	defer cancel()
	if duration > 0 {
		defer time.AfterFunc(duration, cancel).Stop()
	}
	g = g.withAPIKey(c.keys.findSecret("events"))
	response, err := g.openRequest(ctx, http.MethodGet, "/events", "", "Last-Event-ID", lastID)
	if err != nil {
		return lastID
	}
	defer func() { _ = response.Body.Close() }()
	if duration == 0 {
		return response.Header.Get("Last-Event-ID")
	}
	for reader := bufio.NewReader(response.Body); ; {
		fields, isComplete := readEventFields(reader)
		switch {
		case !isComplete:
			return lastID
		case fields["event"] == "gap":
			c.t.Errorf("the stream has a gap after the id %s: %s", lastID, fields["data"])
		case fields["id"] == "":
			continue
		case fields["event"] == "call":
			c.recordEvent(checker.Stream, fields["id"], gjson.Parse(fields["data"]))
		}
		lastID = fields["id"]
	}
}

// readEventFields returns the fields of the next server-sent event, by name.
func readEventFields(reader *bufio.Reader) (fields map[string]string, isComplete bool) {
	fields = map[string]string{}
	for {
		line, err := reader.ReadString('\n')
		if err != nil || line == "\n" {
			return fields, err == nil
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields[name] = value
	}
}

func (r *robustnessRun) recordEvent(sink checker.Sink, id string, record gjson.Result) {
	appendEvent(r, &r.history.Events, checker.Event{
		Sink: sink, ID: id, TransactionID: record.Get("transactionId").Str, State: record.Get("state").Str,
		Late: record.Get("late").Bool(),
	})
}

// waitForEvents waits until the sinks have every final record. The checker reports those that are still missing.
func (r *robustnessRun) waitForEvents() {
	deadline := time.Now().Add(testTimeout)
	for checker.CountMissingEvents(r.copyHistory()) > 0 && time.Now().Before(deadline) {
		time.Sleep(250 * time.Millisecond)
	}
}

// invokeHandler makes a native device call the handler. The request id is also the name of the call.
func invokeHandler(c *recordingClient) {
	d := c.chooseDevice()
	connection := d.connection.Load()
	if !d.firmware.isNative || connection == nil {
		return
	}
	payload := fmt.Sprintf(`{"method":"check","params":{"name":"%d","caller":%q}}`, c.number, d.id)
	connection.publishQoS0(newMessage(fmt.Sprintf("devices/%s/rpc/invoke/%d", d.id, c.number), payload))
}

func (r *robustnessRun) serveInvocation(request *receivedRequest) (status int, body string) {
	appendEvent(r, &r.history.Invocations, checker.Invocation{
		Name: request.getField("params.name"), Device: request.getField("params.caller"),
		Observed: request.getField("device"),
	})
	return http.StatusOK, request.getField("params")
}

// recordHandlerResult ignores an error, which any fault may cause.
func (d *simulatedDevice) recordHandlerResult(message *packets.Packet) {
	if result := gjson.ParseBytes(message.Payload); !result.Get("error.code").Exists() {
		appendEvent(d.run, &d.run.history.Invocations, checker.Invocation{
			Name: path.Base(message.TopicName), Device: d.id, IsResult: true, Observed: result.Get("name").Str,
		})
	}
}
