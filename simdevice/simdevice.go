// Package simdevice simulates MQTT devices, for demos and for testing programs that
// call them. Every device implements echo, which returns its params, and sleep, which
// takes {"ms":N}, beside the methods of its Model.
//
// The Tasmota and Zigbee2MQTT devices follow those programs: they publish online before
// they subscribe, report their state at boot, and reply in several messages. With a built-in
// Model they also take Power, Dimmer, Status and Backlog, or {"state":"ON"}.
//
// An Azure device follows that vendor's Node.js SDK: it signs SAS tokens, renews them without
// subscribing again, and does not reply to an unknown method.
package simdevice

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/twoway/twoway/internal/base/timeutil"
)

// Config describes one device. Only Broker and ID are required.
type Config struct {
	// Broker is a URL such as mqtt://host:1883, mqtts://host:8883 or ws://host:8080/mqtt.
	// A user name and password in it replace Token.
	Broker  string
	TLS     *tls.Config // for a CA of your own, or a client certificate in place of Token
	ID      string
	Token   string // for the azure profile, the SAS key in base64
	Topic   string // what the profile uses for {device}, if not ID
	Profile string // one of Profiles; native if empty
	Model   Model  // a lamp if nil
	QoS     byte

	Latency, Jitter time.Duration // each reply takes Latency, and up to Jitter more
	ErrorRate       float64       // the fraction of commands that fail without running
	DropRate        float64       // the fraction of commands that run but get no reply
	Reconnect       time.Duration // the mean time between dropped connections; zero is never
	EventInterval   time.Duration // the mean time between button events of Tasmota and Zigbee devices; zero is never
	RenewalInterval time.Duration // the time between token renewals of an Azure device; zero is 45 minutes
}

// Device is a running device. It reconnects until it is closed.
type Device struct {
	config      Config
	protocol    protocol
	invocations invocations

	ctx        context.Context
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	connecting sync.RWMutex // makes replies wait for the connection that is being opened

	mu     sync.Mutex // guards client, and serializes access to the Model
	client paho.Client
}

const brokerTimeout = 10 * time.Second

// The intervals of real firmware.
const (
	subscribeDelay  = 5 * time.Millisecond  // from online to SUBSCRIBE
	bootReportDelay = 30 * time.Millisecond // from SUBSCRIBE to the first report
)

// Start returns once the device has subscribed to its commands. ctx bounds only the start-up.
func Start(ctx context.Context, config Config) (*Device, error) {
	newProtocol, ok := protocolsByProfile[cmp.Or(config.Profile, "native")]
	if !ok {
		return nil, fmt.Errorf("the profile %q cannot be simulated; the profiles are %v", config.Profile, Profiles())
	}
	if config.Model == nil {
		config.Model = NewLamp()
	}
	light, isLamp := config.Model.(*lamp)
	if !isLamp {
		light = &lamp{Brightness: 100}
	}
	d := &Device{config: config, protocol: newProtocol(cmp.Or(config.Topic, config.ID), light)}
	d.config.RenewalInterval = cmp.Or(config.RenewalInterval, defaultRenewalInterval)
	if d.protocol.isQoS0 {
		d.config.QoS = 0
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	lost, err := d.connect(ctx)
	if err != nil {
		d.Close()
		return nil, fmt.Errorf("device %s: %w", config.ID, err)
	}
	d.goroutines.Go(func() { d.runReconnectLoop(lost) })
	if d.protocol.buildBootReport != nil {
		d.goroutines.Go(func() { d.publishUnsolicited(bootReportDelay, d.protocol.buildBootReport) })
	}
	if d.protocol.buildEvent != nil && config.EventInterval > 0 {
		d.goroutines.Go(d.publishEvents)
	}
	return d, nil
}

// Close disconnects the device, and waits until it has stopped.
func (d *Device) Close() {
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.goroutines.Wait()
	d.disconnect()
}

// handleMessage executes commands in order of arrival, and publishes each reply from a new goroutine.
func (d *Device) handleMessage(_ paho.Client, message paho.Message) {
	c, ok := d.protocol.parseCommand(message.Topic(), message.Payload())
	d.mu.Lock()
	defer d.mu.Unlock()
	if !ok || d.ctx.Err() != nil {
		return
	}
	if rand.Float64() < d.config.ErrorRate {
		d.scheduleReply(c, nil, errors.New("simulated failure"), 0)
		return
	}
	isStarted := d.startTask(c)
	if !isStarted {
		result, delay, err := d.executeCommand(c)
		d.scheduleReply(c, result, err, delay)
	}
}

// scheduleReply publishes the reply to c after delay and the configured latency. It requires d.mu.
func (d *Device) scheduleReply(c command, result []byte, err error, delay time.Duration) {
	reply := d.protocol.buildReply(c, result, err)
	if rand.Float64() < d.config.DropRate {
		return
	}
	delay += d.config.Latency + rand.N(d.config.Jitter+1)
	d.goroutines.Go(func() {
		if delay == 0 || timeutil.Sleep(d.ctx, delay) {
			d.publishAll(reply)
		}
	})
}

func (d *Device) publishAll(messages []publication) {
	for _, m := range messages {
		if m.delay > 0 && !timeutil.Sleep(d.ctx, m.delay) {
			return
		}
		d.connecting.RLock()
		d.currentClient().Publish(m.topic, d.config.QoS, false, m.payload)
		d.connecting.RUnlock()
	}
}

// publishUnsolicited builds and publishes messages after delay, unless the device is closed first.
func (d *Device) publishUnsolicited(delay time.Duration, build func() []publication) {
	if !timeutil.Sleep(d.ctx, delay) {
		return
	}
	d.mu.Lock()
	messages := build()
	d.mu.Unlock()
	d.publishAll(messages)
}

func (d *Device) publishEvents() {
	for d.ctx.Err() == nil {
		d.publishUnsolicited(rand.N(2*d.config.EventInterval), d.protocol.buildEvent)
	}
}

func (d *Device) executeCommand(c command) (result []byte, delay time.Duration, err error) {
	switch c.method {
	case "echo":
		return c.params, 0, nil
	case "sleep":
		var params struct {
			Milliseconds uint32 `json:"ms"`
		}
		if err := decodeParams(c.params, &params, `{"ms":500}`); err != nil {
			return nil, 0, err
		}
		delay = time.Duration(params.Milliseconds) * time.Millisecond
		return fmt.Appendf(nil, `{"slept":%d}`, params.Milliseconds), delay, nil
	}
	result, err = d.config.Model.Call(c.method, c.params)
	return result, 0, err
}
