package broker

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/mqttbridge/topic"
)

// A session is a client's subscriptions and undelivered messages. A device's ends with its connection, and
// persistentSession stores its subscriptions. An application can request one that outlives its connection.
type session struct {
	client    clientHandler
	revision  atomic.Uint32 // incremented after each change of subscriptions
	sendQueue sendQueue

	mu            sync.Mutex
	subscriptions []*subscription     // oldest first; copied on write
	receivedIDs   map[uint16]struct{} // the packet ids of QoS 2 messages that await their PUBREL
	isEnded       bool
}

// A subscription is immutable.
type subscription struct {
	session   *session
	rawFilter string // as the client sent it
	filter    string // without $share/{group}/
	group     string // for a shared subscription: the key's name, the group and the filter
	isRouted  bool   // false if it is not in the router, because only commands or a TopicHandler's messages match it

	qos                        byte
	identifier                 int
	noLocal, retainAsPublished bool
}

const sharePrefix = "$share/"

// The values of MQTT 5's Retain Handling.
const (
	sendRetainedAlways = 0
	sendRetainedIfNew  = 1
	sendRetainedNever  = 2
)

// newSession returns an empty session. onOverflow is called once, on its own goroutine, if the send queue is full.
func newSession(b *Broker, client clientHandler, usage *principalUsage, onOverflow func(reason *ReasonError)) *session {
	return &session{client: client, sendQueue: sendQueue{broker: b, usage: usage, onOverflow: onOverflow}}
}

func (s *session) isDevice() bool {
	_, isDevice := s.client.(*deviceClient)
	return isDevice
}

// listSubscriptions returns a slice that the caller must not modify.
func (s *session) listSubscriptions() []*subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subscriptions
}

func (s *session) setSubscriptionsLocked(subscriptions []*subscription) {
	s.subscriptions = subscriptions
	s.revision.Add(1)
}

// end removes the subscriptions, and rejects new ones.
func (s *session) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sub := range s.subscriptions {
		s.sendQueue.broker.router.removeSubscription(sub)
	}
	s.setSubscriptionsLocked(nil)
	s.isEnded = true
}

func (s *session) subscribe(request *packets.Subscription) (grantedQoS byte, rejection *ReasonError) {
	rawFilter := strings.Clone(request.Filter)
	sub := &subscription{
		session: s, rawFilter: rawFilter, filter: rawFilter, qos: request.Qos, identifier: request.Identifier,
		noLocal: request.NoLocal, retainAsPublished: request.RetainAsPublished,
	}
	if s.isDevice() {
		sub.qos = min(sub.qos, 1) // QoS 2 needs a session that keeps messages
	}
	if groupAndFilter, isShared := strings.CutPrefix(rawFilter, sharePrefix); isShared {
		app, isApplication := s.client.(*applicationClient)
		if !isApplication {
			return 0, NewReasonError(packets.ErrSharedSubscriptionsNotSupported,
				"only applications may use shared subscriptions")
		}
		shareName, filter, _ := strings.Cut(groupAndFilter, "/")
		if shareName == "" || filter == "" || strings.ContainsAny(shareName, "+#") {
			return 0, NewReasonError(packets.ErrTopicFilterInvalid,
				"a shared subscription has the form $share/{name}/{filter}, with no wildcard in its name")
		}
		sub.filter = filter
		sub.group = app.key.Name + "/" + groupAndFilter // so that one key cannot consume another's messages
	}
	if err := cmp.Or(topic.CheckFilter(rawFilter), topic.CheckFilter(sub.filter)); err != nil {
		return 0, NewReasonError(packets.ErrTopicFilterInvalid, "%v", err)
	}
	sub.isRouted, rejection = s.client.authorizeFilter(sub.filter)
	if rejection != nil {
		return 0, rejection
	}
	return sub.qos, s.addSubscription(sub, request.RetainHandling)
}

func (s *session) addSubscription(sub *subscription, retainHandling byte) *ReasonError {
	b := s.sendQueue.broker
	s.mu.Lock()
	defer s.mu.Unlock()
	remaining, replaced := s.copyWithoutLocked(sub.rawFilter)
	if len(remaining) >= b.MaxSubscriptions {
		return NewReasonError(packets.ErrQuotaExceeded,
			"a connection may have at most %d subscriptions (mqtt.maxSubscriptions)", b.MaxSubscriptions)
	}
	if s.isEnded {
		return NewReasonError(packets.ErrUnspecifiedError, "the connection is closing")
	}
	requestsRetained := retainHandling == sendRetainedAlways || (retainHandling == sendRetainedIfNew && replaced == nil)
	if rejection := b.router.addSubscription(sub, replaced, requestsRetained && sub.group == ""); rejection != nil {
		return rejection
	}
	s.setSubscriptionsLocked(append(remaining, sub))
	return nil
}

// unsubscribe returns the reason code for the UNSUBACK.
func (s *session) unsubscribe(rawFilter string) packets.Code {
	s.mu.Lock()
	defer s.mu.Unlock()
	remaining, removed := s.copyWithoutLocked(rawFilter)
	if removed == nil {
		return packets.CodeNoSubscriptionExisted
	}
	s.sendQueue.broker.router.removeSubscription(removed)
	s.setSubscriptionsLocked(remaining)
	return packets.CodeSuccess
}

// copyWithoutLocked returns a copy of s.subscriptions without the one for rawFilter, and that one or nil.
func (s *session) copyWithoutLocked(rawFilter string) (remaining []*subscription, removed *subscription) {
	remaining = slices.Clone(s.subscriptions)
	index := slices.IndexFunc(remaining, func(sub *subscription) bool { return sub.rawFilter == rawFilter })
	if index >= 0 {
		removed = remaining[index]
		remaining = slices.Delete(remaining, index, index+1)
	}
	return remaining, removed
}
