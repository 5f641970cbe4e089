package broker

import (
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/mqttbridge/topic"
)

// A router implements publish and subscribe. Commands and replies never pass through it.
type router struct {
	settings  *Settings
	forwarder forwarder

	mu                  sync.RWMutex
	subscriptions       *topic.FilterIndex[*subscription]
	subscriptionCount   int
	remoteSubscriptions *topic.FilterIndex[*remoteSubscription]
	subscriptionsByNode map[string][]*remoteSubscription

	retained *retainedTable
}

// sharedGroups holds the local members of shared subscriptions, by subscription.group.
type sharedGroups map[string][]*subscription

func newRouter(settings *Settings, watchPublisher func(string) func() bool) *router {
	return &router{
		settings:            settings,
		subscriptions:       topic.NewFilterIndex[*subscription](),
		remoteSubscriptions: topic.NewFilterIndex[*remoteSubscription](),
		subscriptionsByNode: map[string][]*remoteSubscription{},
		retained:            newRetainedTable(watchPublisher),
	}
}

// computeFilterWeight returns how many subscriptions filter counts for, since each of its levels may be a node of the
// index.
func computeFilterWeight(filter string) int {
	const levelsPerUnit = 5
	return 1 + strings.Count(filter, "/")/levelsPerUnit
}

// addSubscription adds sub instead of replaced, which may be nil.
func (r *router) addSubscription(sub, replaced *subscription, sendRetained bool) *ReasonError {
	if !sub.isRouted {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	usage := sub.session.sendQueue.usage
	weight := computeFilterWeight(sub.filter)
	switch {
	case replaced != nil:
		r.subscriptions.Remove(replaced.filter, replaced)
	case r.subscriptionCount+weight > r.settings.MaxFiltersTotal:
		return NewReasonError(packets.ErrQuotaExceeded,
			"the broker has reached its limit of %d subscriptions (mqtt.maxFiltersTotal)", r.settings.MaxFiltersTotal)
	case usage.filterCount+weight > computePrincipalShare(r.settings.MaxFiltersTotal):
		return NewReasonError(packets.ErrQuotaExceeded,
			"a device or key may have at most %d subscriptions (half of mqtt.maxFiltersTotal)",
			computePrincipalShare(r.settings.MaxFiltersTotal))
	default:
		r.subscriptionCount += weight
		usage.filterCount += weight
	}
	r.subscriptions.Add(sub.filter, sub)
	if sendRetained {
		r.sendRetainedLocked(sub)
	}
	return nil
}

func (r *router) removeSubscription(sub *subscription) {
	if !sub.isRouted {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.subscriptions.Remove(sub.filter, sub)
	weight := computeFilterWeight(sub.filter)
	r.subscriptionCount -= weight
	sub.session.sendQueue.usage.filterCount -= weight
}

// publish delivers m to every session that is subscribed and authorized. sender may be nil. A retained m counts
// against the MaxRetainedEach of publisher.
func (r *router) publish(m *Message, sender *session, publisher string) *ReasonError {
	if m.Size > r.settings.MaxMessage || m.IsTruncated() {
		return NewReasonError(packets.ErrQuotaExceeded,
			"the payload of %d bytes is over the limit of %d (mqtt.maxMessage)", m.Size, r.settings.MaxMessage)
	}
	if m.ttlSeconds > 0 {
		m.expiresAt = time.Now().Add(time.Duration(m.ttlSeconds) * time.Second)
	}
	var rejection *ReasonError
	if m.retain {
		r.mu.Lock()
		defer r.mu.Unlock()
		rejection = r.retainLocked(m, sender, publisher)
	} else {
		r.mu.RLock()
		defer r.mu.RUnlock()
	}
	groups := r.deliverLocked(m, sender)
	r.forwarder.forwardMessage(m, publisher, groups)
	deliverToGroups(m, groups)
	return rejection
}

// deliverLocked delivers m to the subscriptions that are not shared, and returns the matching shared ones.
func (r *router) deliverLocked(m *Message, sender *session) (groups sharedGroups) {
	deliveries := map[*session]*delivery{}
	sizeBytes := m.sizeBytes()
	for _, sub := range r.subscriptions.Match(m.Topic) {
		switch {
		case (sub.noLocal && sub.session == sender) || !sub.session.client.mayReceive(m):
		case sub.group != "":
			if groups == nil {
				groups = sharedGroups{}
			}
			groups[sub.group] = append(groups[sub.group], sub)
		default:
			if deliveries[sub.session] == nil {
				deliveries[sub.session] = &delivery{message: m, sizeBytes: sizeBytes}
			}
			deliveries[sub.session].applySubscription(sub)
		}
	}
	for s, d := range deliveries {
		s.sendQueue.enqueue(d)
	}
	return groups
}

func deliverToGroups(m *Message, groups sharedGroups) {
	for _, members := range groups {
		member := selectMember(members)
		d := newDelivery(m)
		d.applySubscription(member)
		member.session.sendQueue.enqueue(d)
	}
}

// selectMember returns a random one of members, preferring those that are connected.
func selectMember(members []*subscription) *subscription {
	start := rand.IntN(len(members))
	for i := range members {
		if member := members[(start+i)%len(members)]; member.session.sendQueue.isConnected() {
			return member
		}
	}
	return members[start]
}
