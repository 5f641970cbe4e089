package simdevice

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/twoway/twoway/internal/base/timeutil"
)

// logIn replaces d.client with a new connection, and returns a channel that closes when that is lost.
func (d *Device) logIn(ctx context.Context) (chan struct{}, error) {
	lost := make(chan struct{})
	options := paho.NewClientOptions().AddBroker(d.config.Broker).SetProtocolVersion(4).
		SetClientID(d.config.ID).SetUsername(d.config.Token).
		SetAutoReconnect(false).SetConnectTimeout(brokerTimeout).SetWriteTimeout(brokerTimeout).
		SetLogger(slog.New(slog.DiscardHandler)).
		SetTLSConfig(d.config.TLS).SetDefaultPublishHandler(d.handleMessage).
		SetConnectionLostHandler(func(paho.Client, error) { close(lost) })
	if d.protocol.presenceTopic != "" {
		options.SetWill(d.protocol.presenceTopic, d.protocol.offlinePayload, 1, true)
	}
	if d.protocol.signLogin != nil {
		username, password, err := d.protocol.signLogin(&d.config)
		if err != nil {
			return nil, err
		}
		options.SetUsername(username).SetPassword(password).SetCleanSession(false)
	}
	client := paho.NewClient(options)
	if err := waitForToken(ctx, client.Connect()); err != nil {
		client.Disconnect(0)
		return nil, err
	}
	d.mu.Lock()
	d.client = client
	d.mu.Unlock()
	return lost, nil
}

// renewToken reconnects without subscribing again. It returns nil if that fails.
func (d *Device) renewToken() (lost chan struct{}) {
	d.connecting.Lock()
	defer d.connecting.Unlock()
	d.disconnect()
	lost, _ = d.logIn(d.ctx)
	return lost
}

// connect is logIn followed by the subscription to commands.
func (d *Device) connect(ctx context.Context) (chan struct{}, error) {
	d.connecting.Lock()
	lost, err := d.logIn(ctx)
	d.connecting.Unlock()
	if err != nil {
		return nil, err
	}
	client := d.currentClient()
	if d.protocol.isOnlineBeforeSubscribe {
		if err := d.publishPresence(ctx, client, d.protocol.onlinePayload); err != nil {
			return nil, err
		}
		timeutil.Sleep(d.ctx, subscribeDelay)
	}
	subscription := client.Subscribe(d.protocol.filter, d.config.QoS, nil)
	if err := waitForToken(ctx, subscription); err != nil {
		return nil, err
	}
	if subscription.(*paho.SubscribeToken).Result()[d.protocol.filter] > 2 {
		return nil, errors.New("the broker rejected the subscription to " + d.protocol.filter +
			"; is the device registered with this profile?")
	}
	if d.protocol.isOnlineBeforeSubscribe {
		return lost, nil
	}
	return lost, d.publishPresence(ctx, client, d.protocol.onlinePayload)
}

func (d *Device) publishPresence(ctx context.Context, client paho.Client, state string) error {
	if d.protocol.presenceTopic == "" {
		return nil
	}
	return waitForToken(ctx, client.Publish(d.protocol.presenceTopic, 1, true, state))
}

func waitForToken(ctx context.Context, token paho.Token) error {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	select {
	case <-token.Done():
		return token.Error()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *Device) currentClient() paho.Client {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.client
}

func (d *Device) disconnect() {
	if client := d.currentClient(); client != nil && client.IsConnectionOpen() {
		// A clean DISCONNECT suppresses the will.
		_ = d.publishPresence(context.Background(), client, d.protocol.offlinePayload)
		client.Disconnect(uint(brokerTimeout.Milliseconds()))
	}
}

func (d *Device) runReconnectLoop(lost chan struct{}) {
	for {
		var drop, renewal <-chan time.Time
		if d.config.Reconnect > 0 {
			drop = time.After(rand.N(2 * d.config.Reconnect))
		}
		if d.protocol.signLogin != nil && d.config.Token != "" {
			renewal = time.After(d.config.RenewalInterval)
		}
		select {
		case <-lost:
		case <-drop:
		case <-renewal:
			lost = d.renewToken()
			if lost != nil {
				continue
			}
		case <-d.ctx.Done():
			return
		}
		lost = d.reconnect()
		if lost == nil {
			return
		}
	}
}

// reconnect retries with a random delay until it connects. It returns nil if the device is closed first.
func (d *Device) reconnect() (lost chan struct{}) {
	for {
		d.disconnect()
		if !timeutil.Sleep(d.ctx, 100*time.Millisecond+rand.N(400*time.Millisecond)) {
			return nil
		}
		if lost, err := d.connect(d.ctx); err == nil {
			return lost
		}
	}
}
