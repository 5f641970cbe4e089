package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/sync/errgroup"
)

// A floodInjector overloads the gateway with one key or device. start returns once the flood has its full size.
type floodInjector struct {
	name      string
	start     func(*flood)
	appliesTo func(topology) bool // nil for all topologies
}

func hasBundledBroker(p topology) bool { return !p.externalBroker }

// A flood that does not depend on the kind of broker runs only with the bundled one.
var floodInjectors = []floodInjector{
	{name: "flood of calls", start: floodCalls},
	{name: "flood of large bodies", start: floodLargeBodies, appliesTo: hasBundledBroker},
	{name: "flood of keyed repeats", start: floodKeyedRepeats, appliesTo: hasBundledBroker},
	{name: "flood of 409s", start: floodOfflineCalls, appliesTo: hasBundledBroker},
	{name: "flood of unmatched replies", start: floodUnmatchedReplies},
	{name: "flood of imported devices", start: importManyDevices, appliesTo: hasBundledBroker},
	{name: "flood of unread /calls pages", start: stallCallPages, appliesTo: hasBundledBroker},
	{name: "flood of unread /batch output", start: stallBatchOutput, appliesTo: hasBundledBroker},
	{name: "flood of unread /events", start: stallEventStreams, appliesTo: hasBundledBroker},
	{name: "flood of unread MQTT messages", start: stallApplications, appliesTo: hasBundledBroker},
}

const (
	// maxFloodWriteTime ends a flood's writes early if the gateway applies backpressure, or the machine is slow.
	maxFloodWriteTime = 4 * time.Second
	maxImportTime     = 20 * time.Second
	floodConcurrency  = 8
)

var largeJSONString = `"` + strings.Repeat("x", 1_000_000) + `"`

// A flood is one API key with its own devices. Its requests are not part of the history.
type flood struct {
	*robustnessRun
	name       string   // of its key, and the prefix of its devices' ids
	target     *gateway // the node that gets its requests, with its key
	nodeIndex  int      // of target
	deviceIDs  []string
	bytesMiB   int // see selectFloodSizeMiB
	socketsMu  sync.Mutex
	sockets    []net.Conn
	adminCalls *recordingClient
}

func (r *robustnessRun) newFlood(random *rand.Rand) *flood {
	f := &flood{
		robustnessRun: r, name: fmt.Sprint("flood-", r.probeCount.Add(1)), nodeIndex: random.IntN(len(r.nodes)),
		bytesMiB: selectFloodSizeMiB(), adminCalls: r.newClient(0),
	}
	definition := fmt.Sprintf(`{"name":%q,"role":"caller","devices":["%[1]s-*"]}`, f.name)
	created := f.adminCalls.sendAdminRequest(http.MethodPost, "/keys", definition).assertStatus(http.StatusCreated)
	f.target = f.selectNode(0).withAPIKey(created.getField("key"))
	f.target.waitForField("/calls?limit=1", "calls.#", "0")
	return f
}

// stop closes the flood's connections. Deleting its devices releases the permits of their commands.
func (f *flood) stop() {
	f.closeSockets()
	for _, id := range f.deviceIDs {
		f.adminCalls.sendAdminRequest(http.MethodDelete, "/devices/"+id, "")
	}
	f.adminCalls.sendAdminRequest(http.MethodDelete, "/keys/"+f.name, "")
}

func (f *flood) closeSockets() {
	for _, socket := range f.sockets {
		_ = socket.Close()
	}
	f.sockets = nil
}

func (f *flood) trackSocket(socket net.Conn) {
	f.socketsMu.Lock()
	defer f.socketsMu.Unlock()
	f.sockets = append(f.sockets, socket)
}

// selectNode returns the node that is offset positions after the target.
func (f *flood) selectNode(offset int) *gateway {
	return f.nodes[(f.nodeIndex+offset)%len(f.nodes)].Load()
}

func (f *flood) registerDevice() (id string) {
	id = fmt.Sprint(f.name, "-", len(f.deviceIDs))
	f.deviceIDs = append(f.deviceIDs, id)
	definition := fmt.Sprintf(`{"id":%q,"token":%q,"maxInFlight":%d}`, id, getToken(id), floodGlobalLimit)
	f.adminCalls.sendAdminRequest(http.MethodPost, "/devices", definition).assertStatus(http.StatusOK)
	return id
}

// connectDevice connects to selectNode(nodeOffset), or to the external broker.
func (f *flood) connectDevice(id string, nodeOffset int) *mqttClient {
	node := *f.selectNode(nodeOffset)
	if f.externalBroker {
		node.mqtt = f.broker.address
	}
	node.waitForField("/devices/"+id, "id", id)
	device := node.connectDevice(id, 0)
	f.trackSocket(device.socket)
	f.target.waitForField("/devices/"+id, "online", "true")
	return device
}

// repeatConcurrently calls action count times, or until maxFloodWriteTime has passed.
func repeatConcurrently(count int, action func(index int, deadline time.Time)) {
	deadline := time.Now().Add(maxFloodWriteTime)
	var workers errgroup.Group
	workers.SetLimit(floodConcurrency)
	for index := 0; index < count && time.Now().Before(deadline); index++ {
		workers.Go(func() error {
			action(index, deadline)
			return nil
		})
	}
	_ = workers.Wait()
}

// dialWithoutReading returns a connection whose receive buffer is small, or nil if the dial fails.
func (f *flood) dialWithoutReading(address string, deadline time.Time) net.Conn {
	socket, err := (&net.Dialer{Deadline: deadline}).Dial("tcp", strings.TrimPrefix(address, "http://"))
	if err != nil {
		return nil
	}
	f.trackSocket(socket)
	_ = socket.(*net.TCPConn).SetReadBuffer(4096)
	_ = socket.SetWriteDeadline(deadline)
	return socket
}

// openUnreadRequests writes a request, such as "GET /calls", on count connections, and reads no response.
func (f *flood) openUnreadRequests(count int, request, body string, headerLines ...string) {
	headerLines = append(headerLines, "Host: gateway", "Authorization: Bearer "+f.target.key,
		fmt.Sprint("Content-Length: ", len(body)))
	text := []byte(request + " HTTP/1.1\r\n" + strings.Join(headerLines, "\r\n") + "\r\n\r\n" + body)
	repeatConcurrently(count, func(_ int, deadline time.Time) {
		if socket := f.dialWithoutReading(f.target.url, deadline); socket != nil {
			_, _ = socket.Write(text) // the gateway may reject the request before it has read all of it
		}
	})
}

// floodCalls sends more calls than limits.global and limits.globalQueue allow, to one silent device on each node.
func floodCalls(f *flood) {
	for offset := range f.nodes {
		id := f.registerDevice()
		f.connectDevice(id, offset)
		const count = floodGlobalLimit + floodGlobalQueueLimit + 30
		f.openUnreadRequests(count/len(f.nodes), "POST /twoway/"+id, newSlowCallBody("get"))
	}
}

func formatWaitingCall(params string) string {
	return `{"method":"set","timeout":"5m","waitForDevice":true,"params":` + params + "}"
}

// floodLargeBodies queues 2.5 times limits.bytes for an offline device.
func floodLargeBodies(f *flood) {
	f.openUnreadRequests(f.bytesMiB*5/2, "POST /twoway/"+f.registerDevice(), formatWaitingCall(largeJSONString))
}

// floodKeyedRepeats repeats one waiting call more often than limits.globalQueue allows. Half of the repeats disconnect.
func floodKeyedRepeats(f *flood) {
	path := "/twoway/" + f.registerDevice()
	first := f.target.postAsync(path, formatWaitingCall("1"), idempotencyKeyHeader, f.name)
	f.t.Cleanup(first.disconnect)
	for range 2 {
		f.closeSockets()
		f.openUnreadRequests(floodGlobalQueueLimit*6/10, "POST "+path, formatWaitingCall("1"),
			idempotencyKeyHeader+": "+f.name)
	}
}

// floodOfflineCalls sends ordinary and keyed calls to an offline device.
func floodOfflineCalls(f *flood) {
	id := f.registerDevice()
	f.target.waitForField("/devices/"+id, "id", id)
	var conflictCount atomic.Int64
	repeatConcurrently(30*f.bytesMiB, func(index int, _ time.Time) {
		var headers []string
		if index%2 == 0 {
			headers = []string{idempotencyKeyHeader, fmt.Sprint(index)}
		}
		if f.target.post("/twoway/"+id, `{"method":"get"}`, headers...).status == http.StatusConflict {
			conflictCount.Add(1)
		}
	})
	if conflictCount.Load() == 0 {
		f.t.Error("no call of the flood got 409")
	}
}

// publishUnmatchedReplies publishes replies of size bytes whose ids belong to no call.
func publishUnmatchedReplies(device *mqttClient, id string, count, size int) {
	_ = device.socket.SetWriteDeadline(time.Now().Add(maxFloodWriteTime))
	payload := largeJSONString[:size-1] + `"`
	repeatConcurrently(count, func(int, time.Time) {
		device.publishQoS0(newMessage("devices/"+id+"/rpc/response/"+uuid.Must(uuid.NewV7()).String(), payload))
	})
}

// floodUnmatchedReplies publishes through another node than the device's owner, which an open call keeps in that role.
func floodUnmatchedReplies(f *flood) {
	id := f.registerDevice()
	device := f.connectDevice(id, 0)
	f.openUnreadRequests(1, "POST /twoway/"+id, newSlowCallBody("get"))
	device.nextMessage()
	device.close()
	publishUnmatchedReplies(f.connectDevice(id, 1), id, 600*f.bytesMiB, 4096)
}

// importManyDevices uses the admin key, and returns when the import has ended. On a loaded machine it may time out.
func importManyDevices(f *flood) {
	var file strings.Builder
	file.WriteString("id,label.site\n")
	for index := range 200 * f.bytesMiB {
		fmt.Fprintf(&file, "%s-imported-%d,site-%d\n", f.name, index, index%100)
	}
	ctx, cancel := context.WithTimeout(context.Background(), maxImportTime)
	defer cancel()
	response := f.selectNode(0).doRequest(ctx, http.MethodPost, "/devices", file.String())
	if ctx.Err() != nil || response.status == http.StatusServiceUnavailable {
		f.t.Logf("the import timed out: %.200s (%v)", response.body, response.err)
		return
	}
	response.assertStatus(http.StatusOK)
}

// addDeviceWithLargeReplies returns the id of a device on another node, and the number of its replies so far.
func (f *flood) addDeviceWithLargeReplies() (id string, replyCount *atomic.Int64) {
	id = f.registerDevice()
	replyCount = new(atomic.Int64)
	f.connectDevice(id, 1).serveCommands(func(*packets.Packet) string {
		replyCount.Add(1)
		return largeJSONString
	})
	return id, replyCount
}

// stallCallPages requests pages whose sizes add up to five times limits.bytes, or more.
func stallCallPages(f *flood) {
	id, _ := f.addDeviceWithLargeReplies()
	for range max(8, f.bytesMiB/8) { // more than the socket buffers hold
		f.target.postUntilSent("/twoway/"+id, newSlowCallBody("get")).assertStatus(http.StatusOK)
	}
	f.openUnreadRequests(min(40, f.bytesMiB), "GET /calls?device="+id, "")
}

// stallBatchOutput starts batches whose replies add up to four times limits.bytes.
func stallBatchOutput(f *flood) {
	id, replyCount := f.addDeviceWithLargeReplies()
	line := fmt.Sprintf(`{"device":%q,"method":"get","timeout":"5m"}`+"\n", id)
	f.openUnreadRequests(4, "POST /batch?concurrency=1500", strings.Repeat(line, f.bytesMiB))
	var previousCount int64
	waitUntil(f.t, "the batches have stopped sending commands", func() bool {
		time.Sleep(300 * time.Millisecond)
		count := replyCount.Load()
		isUnchanged := count == previousCount
		previousCount = count
		return count > 0 && isUnchanged
	})
}

// stallEventStreams opens more streams than events.maxStreams allows, on a device that publishes large packets.
func stallEventStreams(f *flood) {
	id := f.registerDevice()
	device := f.connectDevice(id, 1)
	f.openUnreadRequests(110, "GET /events?device="+id, "")
	publishUnmatchedReplies(device, id, 6*f.bytesMiB, 4096)
}

// stallApplications subscribes MQTT applications that never read to a device that publishes more than mqtt.maxUnsent.
func stallApplications(f *flood) {
	id := f.registerDevice()
	device := f.connectDevice(id, 1)
	topic := "devices/" + id + "/telemetry"
	connect := newPacket(packets.Connect)
	connect.Connect = packets.ConnectParams{ProtocolName: []byte("MQTT"), Clean: true}
	withUsername("application")(connect)
	withPassword(f.target.key)(connect)
	for range f.bytesMiB / 4 {
		socket := f.dialWithoutReading(f.target.mqtt, time.Now().Add(testTimeout))
		application := &mqttClient{t: f.t, socket: socket, version: 4}
		application.send(connect, (*packets.Packet).ConnectEncode)
		application.sendSubscribe(topic, 0)
		const expected = "\x20\x02\x00\x00" + "\x90\x03\x00\x01\x00" // CONNACK and SUBACK
		_ = socket.SetReadDeadline(time.Now().Add(testTimeout))
		actual, _ := io.ReadAll(io.LimitReader(socket, int64(len(expected))))
		if string(actual) != expected {
			f.t.Fatalf("an application got %q, expected %q", actual, expected)
		}
	}
	for range 16 {
		device.assertPuback(newMessage(topic, largeJSONString), 0)
	}
}
