package remote

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
)

type client5 struct {
	paho    *paho.Client
	session *sessionWrapper
	socket  *socket
	qos     byte
}

// A sessionWrapper exposes the PUBACK of a PUBLISH, which the library returns only to a caller that blocks for it. It
// also delays an UNSUBACK until the messages before it have been handled.
type sessionWrapper struct {
	session.SessionManager
	lastPublishAck <-chan packets.ControlPacket // used only by the publishing goroutine
	markerHandled  chan struct{}                // receives a value when the handler reaches the marker
}

// markerTopic marks a position in the handler's queue. No broker may send it.
const markerTopic = "\x00"

// PacketReceived runs on the reading goroutine, which can be a whole queue ahead of the handler.
func (s *sessionWrapper) PacketReceived(packet *packets.ControlPacket, queue chan<- *packets.Publish) error {
	if packet.Type == packets.UNSUBACK {
		queue <- &packets.Publish{Topic: markerTopic, Properties: &packets.Properties{}}
		<-s.markerHandled
	}
	return s.SessionManager.PacketReceived(packet, queue)
}

func (s *sessionWrapper) signalMarkerHandled() {
	workerpool.SendSignal(s.markerHandled)
}

func (s *sessionWrapper) AddToSession(
	ctx context.Context, packet session.Packet,
) (<-chan packets.ControlPacket, error) {
	response, err := s.SessionManager.AddToSession(ctx, packet)
	if packet.Type() == packets.PUBLISH {
		s.lastPublishAck = response
	}
	return response, err
}

func connect5(ctx context.Context, o *clientOptions) (client, brokerLimits, error) {
	wrapper := &sessionWrapper{SessionManager: state.NewInMemory(), markerHandled: make(chan struct{}, 1)}
	c := &client5{session: wrapper, socket: o.socket, qos: o.qos}
	c.paho = paho.NewClient(paho.ClientConfig{
		Conn:          o.socket,
		Session:       c.session,
		PacketTimeout: o.socket.timeout,
		OnClientError: o.onConnectionLost,
		OnServerDisconnect: func(d *paho.Disconnect) {
			o.onConnectionLost(fmt.Errorf("%w with %s", errServerDisconnect, reasonCode(d.ReasonCode).Error()))
		},
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(event paho.PublishReceived) (bool, error) {
			if p := event.Packet; p.Topic == markerTopic {
				c.session.signalMarkerHandled()
			} else {
				o.onMessage(convertPublish(p))
			}
			return true, nil
		}},
	})
	ack, err := c.paho.Connect(ctx, &paho.Connect{
		ClientID: o.clientID, CleanStart: true, KeepAlive: uint16(keepalive / time.Second),
		Username: o.username, UsernameFlag: o.username != "", Password: []byte(o.password), PasswordFlag: o.password != "",
		// The library sizes a queue by Receive Maximum.
		Properties: &paho.ConnectProperties{
			ReceiveMaximum: new(uint16(256)), MaximumPacketSize: new(uint32(o.maxPacket)), RequestProblemInfo: true,
		},
	})
	if err := toConnectError(ack, err, o.socket.reader.hasReceived.Load()); err != nil {
		return nil, brokerLimits{}, err
	}
	limits := brokerLimits{maxInFlight: maxUnacknowledged, supportsRetained: true}
	if p := ack.Properties; p != nil {
		limits.supportsRetained = p.RetainAvailable
		if p.ReceiveMaximum != nil && o.qos > 0 {
			limits.maxInFlight = max(1, min(maxUnacknowledged, int(*p.ReceiveMaximum)))
		}
		if p.MaximumPacketSize != nil {
			limits.maxPacket = int(min(*p.MaximumPacketSize, math.MaxInt32))
		}
		if p.MaximumQoS != nil && *p.MaximumQoS < o.qos {
			c.close()
			return nil, brokerLimits{}, errors.New("the broker supports only QoS 0; set broker.qos to 0")
		}
	}
	return c, limits, nil
}

func convertPublish(p *paho.Publish) *inboundMessage {
	m := &inboundMessage{
		Topic: p.Topic, Payload: p.Payload, Correlation: p.Properties.CorrelationData, qos: p.QoS, isRetained: p.Retain,
	}
	if len(p.Properties.User) > 0 && mqttbridge.MayBeInvocationTopic(p.Topic) {
		m.trace = parseTraceProperties(p.Properties.User)
	}
	if seconds := p.Properties.MessageExpiry; seconds != nil {
		m.expiresAt = time.Now().Add(time.Duration(*seconds) * time.Second)
	}
	return m
}

func toConnectError(ack *paho.Connack, err error, hasResponse bool) error {
	switch {
	case !hasResponse:
		return errors.Join(errNoConnack, err)
	case ack == nil || (ack.ReasonCode > 0 && ack.ReasonCode < 0x80) ||
		ack.ReasonCode == packets.ConnackUnsupportedProtocolVersion:
		return errors.Join(errMQTT5Rejected, err)
	case ack.ReasonCode == packets.ConnackBadUsernameOrPassword || ack.ReasonCode == packets.ConnackNotAuthorized:
		return errLogin
	case ack.ReasonCode != 0:
		return errors.New("the broker refused the connection with " + reasonCode(ack.ReasonCode).Error())
	}
	return err
}

var errServerDisconnect = errors.New("the broker closed the connection")

var errLogin = errors.New("the broker refused the login (not authorized); " +
	"check broker.username and broker.passwordFile")

func (c *client5) subscribe(ctx context.Context, filter string) error {
	options := paho.SubscribeOptions{Topic: filter, QoS: selectSubscriptionQoS(filter)}
	ack, err := c.paho.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{options}})
	switch {
	case err != nil && ack != nil && len(ack.Reasons) > 0:
		return reasonCode(ack.Reasons[0])
	case errors.Is(err, paho.ErrInvalidArguments): // the library checks the CONNACK's Wildcard Subscription Available
		return reasonWildcardsUnsupported
	}
	return err
}

func (c *client5) unsubscribe(ctx context.Context, filter string) error {
	ack, err := c.paho.Unsubscribe(ctx, &paho.Unsubscribe{Topics: []string{filter}})
	if ack == nil {
		return err
	}
	return nil
}

func (c *client5) publish(
	ctx context.Context, m *profile.Message, trace *tracecontext.Context, ttl time.Duration,
) confirmation {
	properties := &paho.PublishProperties{
		ResponseTopic: m.ResponseTopic, CorrelationData: m.Correlation, MessageExpiry: new(mqttbridge.ToExpiryInterval(ttl)),
	}
	properties.User = newTraceProperties(trace)
	publish := &paho.Publish{Topic: m.Topic, Payload: m.Payload, QoS: c.qos, Properties: properties}
	_, err := c.paho.PublishWithOptions(ctx, publish, paho.PublishOptions{Method: paho.PublishMethod_AsyncSend})
	if err != nil || c.qos == 0 {
		return newCompletedConfirmation(err)
	}
	response := c.session.lastPublishAck
	return func(ctx context.Context) (reasonCode, error) {
		select {
		case packet := <-response:
			if ack, ok := packet.Content.(*packets.Puback); ok {
				return reasonCode(ack.ReasonCode), nil
			}
			return 0, paho.ErrConnectionLost
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (c *client5) close() {
	_ = c.socket.Close()
	<-c.paho.Done()
	_ = c.session.Close()
}
