package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/e2e/checker"
)

// A deviceBehavior is how a device reacts to the first receipt of a command.
type deviceBehavior int

const (
	replyAtOnce deviceBehavior = iota
	replySlowly
	replyTwice
	replyWithError
	replyLate // around the command's timeout
	replyNever
	replyAfterReconnect
	withholdPuback // and reconnect after a while, without a reply
)

var deviceBehaviors = []weighted[deviceBehavior]{
	{100, replyAtOnce}, {50, replySlowly}, {16, replyTwice}, {12, replyWithError},
	{8, replyLate}, {10, replyNever}, {1, replyAfterReconnect}, {1, withholdPuback},
}

const (
	shortCallTimeout   = 200 * time.Millisecond // of commands that get no reply in time
	devicePingInterval = 100 * time.Millisecond
	devicePingTimeout  = 2 * time.Second
)

// A deviceSpec is the fixed part of a simulated device.
type deviceSpec struct {
	id             string
	firmware       firmware
	trafficWeight  int
	maxInFlight    int
	qos            byte
	receiveMaximum uint16        // if not 0, the device uses MQTT 5
	pubackLoss     int           // the percentage of commands that get withholdPuback, whatever was planned
	replyLoss      int           // the percentage of commands that are planned with replyNever, beyond deviceBehaviors
	maxUptime      time.Duration // if not 0, the device disconnects at random, for up to maxDowntime
	maxDowntime    time.Duration
	deletable      bool
}

var deviceSpecs = []deviceSpec{
	{id: "native-qos0", firmware: nativeFirmware, trafficWeight: 3, maxInFlight: 2},
	{id: "native-qos1", firmware: nativeFirmware, trafficWeight: 3, maxInFlight: 1, qos: 1},
	{id: "native-lossy", firmware: nativeFirmware, trafficWeight: 4, maxInFlight: 3, qos: 1, receiveMaximum: 1,
		pubackLoss: 10, maxUptime: 8 * time.Second, maxDowntime: 200 * time.Millisecond},
	{id: "native-sleeping", firmware: nativeFirmware, trafficWeight: 2, maxInFlight: 2, qos: 1,
		maxUptime: 4 * time.Second, maxDowntime: 12 * time.Second},
	{id: "native-deletable", firmware: nativeFirmware, trafficWeight: 4, maxInFlight: 2, qos: 1, deletable: true,
		maxUptime: 3 * time.Second, maxDowntime: 3 * time.Second},
	{id: disabledDeviceID, firmware: nativeFirmware, trafficWeight: 2, maxInFlight: 2, qos: 1,
		maxUptime: 30 * time.Second, maxDowntime: 100 * time.Millisecond},
	{id: "thingsboard", firmware: thingsBoardFirmware, trafficWeight: 6, maxInFlight: 3, qos: 1,
		replyLoss: 20},
	{id: "small-id", firmware: smallIDFirmware, trafficWeight: 5, maxInFlight: 3, replyLoss: 20},
	{id: "raw", firmware: rawFirmware, trafficWeight: 2, maxInFlight: 2, qos: 1},
	{id: "shelly", firmware: shellyFirmware, trafficWeight: 2, maxInFlight: 2, qos: 1},
	{id: "azure", firmware: azureFirmware, trafficWeight: 4, maxInFlight: 2, maxUptime: time.Second},
	{id: "tasmota", firmware: tasmotaFirmware, trafficWeight: 1, maxInFlight: 1,
		maxUptime: 6 * time.Second, maxDowntime: 1500 * time.Millisecond},
}

var controlDeviceSpec = deviceSpec{id: "control", firmware: nativeFirmware, maxInFlight: 100}

// A simulatedDevice records what it receives and publishes, and reconnects to any node.
type simulatedDevice struct {
	deviceSpec
	run          *robustnessRun
	random       *rand.Rand // used only by the goroutine of runUntilCancelled
	connection   atomic.Pointer[mqttClient]
	offline      atomic.Bool
	tagCount     atomic.Int64
	idRound      atomic.Int64           // replies to commands of an earlier round of small ids are discarded
	rotatedToken atomic.Pointer[string] // nil until rotateDeviceToken
	deletionMu   sync.Mutex             // held from the deletion until the new registration

	received        map[string]bool // by command name
	deferredReplies []func()        // to publish on the next connection
	loginStartedAt  checker.Time
	isRenewing      bool // the last connection has ended for a token renewal
}

func (r *robustnessRun) startDevices() (stop func()) {
	for _, spec := range deviceSpecs {
		if !r.externalBroker || !spec.firmware.bundledOnly {
			r.devices = append(r.devices, r.registerSimulatedDevice(spec))
		}
	}
	r.controlDevice = r.registerSimulatedDevice(controlDeviceSpec)
	workers, ctx, stop := startWorkers()
	for _, d := range r.listAllDevices() {
		workers.Go(func() { d.runUntilCancelled(ctx) })
	}
	return stop
}

func (r *robustnessRun) registerSimulatedDevice(spec deviceSpec) *simulatedDevice {
	d := &simulatedDevice{deviceSpec: spec, run: r, random: r.newRandom(spec.id), received: map[string]bool{}}
	r.nodes[0].Load().post("/devices", d.formatRegistration()).assertStatus(http.StatusOK)
	r.history.DeviceLimits[d.id] = d.maxInFlight
	return d
}

func (r *robustnessRun) listAllDevices() []*simulatedDevice {
	return append([]*simulatedDevice{r.controlDevice}, r.devices...)
}

func (d *simulatedDevice) formatRegistration() string {
	credentials := fmt.Sprintf(`"token":%q`, getToken(d.id))
	if d.firmware.renewsToken {
		credentials = fmt.Sprintf(`"sasKeys":[%q]`, encodeBase64(getSASKey(d.id)))
	}
	return fmt.Sprintf(`{"id":%q,%s,"profile":%q,"maxInFlight":%d,"labels":{"id":%[1]q}}`,
		d.id, credentials, d.firmware.profile, d.maxInFlight)
}

func (d *simulatedDevice) expandTopic(topic string) string {
	return strings.ReplaceAll(topic, "{device}", d.id)
}

func (d *simulatedDevice) disconnect() {
	if c := d.connection.Load(); c != nil {
		c.close()
	}
}

func (d *simulatedDevice) runUntilCancelled(ctx context.Context) {
	for ctx.Err() == nil {
		downtime := 20 * time.Millisecond
		c := d.connect()
		if c != nil {
			d.offline.Store(false)
			downtime += d.serveConnection(ctx, c)
			d.offline.Store(true)
		}
		wakeTime := time.Now().Add(downtime)
		for waiting := true; waiting; waiting = time.Now().Before(wakeTime) && !d.run.draining.Load() {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// connect returns nil if the connection fails or is rejected.
func (d *simulatedDevice) connect() *mqttClient {
	token := getToken(d.id)
	if rotated := d.rotatedToken.Load(); rotated != nil {
		token = chooseElement(d.random, []string{token, *rotated})
	}
	options := []connectOption{withUsername(token), withClientID(d.id)}
	if d.firmware.renewsToken {
		options = buildAzureLogin(d.id, nodeSDKClientType)
	}
	d.loginStartedAt = d.run.now()
	if d.firmware.presenceTopic != "" {
		options = append(options, withWill(d.expandTopic(d.firmware.presenceTopic), d.firmware.offline, true))
	}
	if d.receiveMaximum != 0 {
		options = append(options, withMQTT5, func(p *packets.Packet) { p.Properties.ReceiveMaximum = d.receiveMaximum })
	}
	return d.run.connectToBroker(d.random, options...)
}

// connectToBroker returns nil if the connection fails or is rejected.
func (r *robustnessRun) connectToBroker(random *rand.Rand, options ...connectOption) *mqttClient {
	c := tryMQTTWithTimeout(r.t, r.chooseBrokerAddress(random), devicePingTimeout, options...)
	if c != nil && (c.connack == nil || c.connack.ReasonCode != 0) {
		c.close()
		return nil
	}
	return c
}

// serveConnection handles commands until c is closed, and returns how long the device then stays offline.
func (d *simulatedDevice) serveConnection(ctx context.Context, c *mqttClient) (downtime time.Duration) {
	d.connection.Store(c)
	bounds := checker.Receipt{Device: d.id, SubscribedAt: d.run.now(), WrittenAfter: d.run.now()}
	if c.connack.SessionPresent { // commands follow the CONNACK at once
		bounds.SubscribedAt = d.loginStartedAt
		bounds.WrittenAfter = d.loginStartedAt
	}
	d.startSession(c)
	var uptimeOver <-chan time.Time
	if d.maxUptime != 0 {
		uptimeOver = time.After(chooseDuration(d.random, d.maxUptime/2, d.maxUptime))
	}
	pingTicker := time.NewTicker(devicePingInterval)
	defer pingTicker.Stop()
	var pingSentAt checker.Time // 0 unless a PINGRESP is outstanding
	for controls := c.controls; ; {
		select {
		case command, open := <-c.messages:
			if !open {
				c.close()
				return downtime
			}
			d.handleCommand(c, command, bounds)
		case control, open := <-controls:
			if !open {
				controls = nil
			} else if control.FixedHeader.Type == packets.Pingresp {
				// Commands that precede the PINGRESP are in the channel. All others were written after the PINGREQ.
				for len(c.messages) > 0 {
					d.handleCommand(c, <-c.messages, bounds)
				}
				bounds.WrittenAfter = pingSentAt
				pingSentAt = 0
			}
		case <-pingTicker.C:
			if pingSentAt == 0 {
				pingSentAt = d.run.now()
				c.send(newPacket(packets.Pingreq), (*packets.Packet).PingreqEncode)
			}
			if ctx.Err() != nil || d.run.now()-pingSentAt > devicePingTimeout {
				c.close()
			}
		case <-uptimeOver:
			switch {
			case d.run.draining.Load():
			case d.firmware.renewsToken:
				d.disconnectForRenewal(c)
				return 0
			default:
				downtime = chooseDuration(d.random, d.maxDowntime/2, d.maxDowntime)
				c.close()
			}
		}
	}
}

// startSession announces the device before it subscribes, as real firmware does.
func (d *simulatedDevice) startSession(c *mqttClient) {
	if d.firmware.presenceTopic != "" {
		c.publishQoS0(newRetainedMessage(d.expandTopic(d.firmware.presenceTopic), d.firmware.online))
	}
	if !d.isRenewing {
		for _, filter := range d.firmware.filters {
			c.sendSubscribe(d.expandTopic(filter), d.qos)
		}
	}
	d.isRenewing = false
	if d.firmware.isNative {
		c.sendSubscribe(d.expandTopic("devices/{device}/rpc/result/+"), 0)
	}
	if d.firmware.buildBootReport != nil {
		go d.publishMessages("", d.idRound.Load(), d.firmware.buildBootReport(d.id, d.newTag("boot")))
	}
	for _, publishReply := range d.deferredReplies {
		go publishReply()
	}
	d.deferredReplies = nil
}

func (d *simulatedDevice) newTag(cause string) string {
	return fmt.Sprintf("%s/%s/%d", cause, d.id, d.tagCount.Add(1))
}

var commandNamePattern = regexp.MustCompile(`command-\d+-\d+`)

func (d *simulatedDevice) handleCommand(c *mqttClient, command *packets.Packet, receipt checker.Receipt) {
	if strings.Contains(command.TopicName, "/rpc/result/") {
		d.recordHandlerResult(command)
		return
	}
	receipt.At = d.run.now()
	if jobName := jobNamePattern.FindString(command.TopicName + string(command.Payload)); jobName != "" {
		receipt.Command = jobName
		d.handleJobCommand(c, command, receipt)
		return
	}
	receipt.Command = string(commandNamePattern.Find(command.Payload))
	if d.firmware.readCorrelationID != nil {
		receipt.CorrelationID = d.firmware.readCorrelationID(command)
	}
	appendEvent(d.run, &d.run.history.Receipts, receipt)
	behavior := d.chooseBehavior(receipt.Command)
	d.received[receipt.Command] = true
	if behavior == withholdPuback && !d.firmware.renewsToken { // that SDK acknowledges every command that it runs
		time.AfterFunc(chooseDuration(d.random, 50*time.Millisecond, 500*time.Millisecond), c.close)
		return
	}
	c.ack(command)
	if d.firmware.isNative && choosePercent(d.random, 30) {
		progressTopic := strings.Replace(command.TopicName, "/request/", "/progress/", 1)
		c.publishQoS0(newMessage(progressTopic, fmt.Sprintf(`{"step":%q}`, d.newTag(receipt.Command))))
	}
	idRound := d.idRound.Load()
	publishReply := func() {
		replies := d.firmware.buildReplies(command, d.newTag(receipt.Command), behavior == replyWithError)
		d.publishMessages(receipt.Command, idRound, replies...)
	}
	switch behavior {
	case replyAtOnce, replyWithError:
		go publishReply()
	case replySlowly:
		time.AfterFunc(chooseDuration(d.random, 5*time.Millisecond, 50*time.Millisecond), publishReply)
	case replyTwice:
		go publishReply()
		time.AfterFunc(chooseDuration(d.random, 0, 20*time.Millisecond), publishReply)
	case replyLate:
		time.AfterFunc(chooseDuration(d.random, shortCallTimeout*3/4, 2*shortCallTimeout), publishReply)
	case replyAfterReconnect:
		d.deferredReplies = append(d.deferredReplies, publishReply)
		c.close()
	}
}

func (d *simulatedDevice) chooseBehavior(commandName string) deviceBehavior {
	planned := d.run.findCommand(commandName)
	switch {
	case planned == nil || planned.Published:
		return replyNever
	case d.run.draining.Load():
		return replyAtOnce
	case choosePercent(d.random, d.pubackLoss):
		return withholdPuback
	case d.received[commandName]:
		return replyAtOnce
	}
	return planned.behavior
}

// publishMessages uses whichever connection the device has when each message is due.
func (d *simulatedDevice) publishMessages(commandName string, idRound int64, messages ...deviceMessage) {
	for _, m := range messages {
		time.Sleep(m.delay)
		c := d.connection.Load()
		if d.idRound.Load() != idRound {
			return
		}
		appendEvent(d.run, &d.run.history.Messages, checker.Message{
			Command: commandName, Device: d.id, Method: m.method, Reply: m.reply, At: d.run.now(),
		})
		c.publishQoS0(newMessage(m.topic, m.payload))
	}
}
