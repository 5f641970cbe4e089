package remote

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/mqttbridge/profile"
)

type client311 struct {
	paho   paho.Client
	socket *socket
	qos    byte
}

func connect311(ctx context.Context, o *clientOptions) (client, brokerLimits, error) {
	options := paho.NewClientOptions().AddBroker(o.url.String()).SetProtocolVersion(4).
		SetClientID(o.clientID).SetUsername(o.username).SetPassword(o.password).
		SetAutoReconnect(false).SetKeepAlive(keepalive).SetPingTimeout(o.socket.timeout).SetConnectTimeout(o.socket.timeout).
		SetLogger(slog.New(slog.DiscardHandler)).SetMaxIncomingPacketSize(uint32(o.maxPacket)).
		SetCustomOpenConnectionFn(func(*url.URL, paho.ClientOptions) (net.Conn, error) { return o.socket, nil }).
		SetConnectionLostHandler(func(_ paho.Client, err error) { o.onConnectionLost(err) }).
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) {
			o.onMessage(&inboundMessage{Topic: m.Topic(), Payload: m.Payload(), qos: m.Qos(), isRetained: m.Retained()})
		})
	c := &client311{paho: paho.NewClient(options), socket: o.socket, qos: o.qos}
	err := waitForToken(ctx, c.paho.Connect())
	if errors.Is(err, packets.ErrorRefusedNotAuthorised) || errors.Is(err, packets.ErrorRefusedBadUsernameOrPassword) {
		err = errLogin
	}
	return c, brokerLimits{maxInFlight: maxUnacknowledged, supportsRetained: true}, err
}

func waitForToken(ctx context.Context, token paho.Token) error {
	select {
	case <-token.Done():
		return token.Error()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *client311) subscribe(ctx context.Context, filter string) error {
	token := c.paho.Subscribe(filter, selectSubscriptionQoS(filter), nil)
	if err := waitForToken(ctx, token); err != nil {
		return err
	}
	// The library reports a rejection as success.
	if code := reasonCode(token.(*paho.SubscribeToken).Result()[filter]); code >= reasonUnspecified {
		return code
	}
	return nil
}

func (c *client311) unsubscribe(ctx context.Context, filter string) error {
	return waitForToken(ctx, c.paho.Unsubscribe(filter))
}

func (c *client311) publish(
	_ context.Context, m *profile.Message, _ *tracecontext.Context, _ time.Duration,
) confirmation {
	token := c.paho.Publish(m.Topic, c.qos, false, m.Payload)
	return func(ctx context.Context) (reasonCode, error) { return 0, waitForToken(ctx, token) }
}

func (c *client311) close() {
	_ = c.socket.Close()
	c.paho.Disconnect(0)
}
