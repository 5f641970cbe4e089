package profile

import (
	"slices"
	"strings"
)

// Subscription is one subscription that a gateway needs on an external broker. It serves
// all devices of a profile whose names differ only in their last level.
type Subscription struct {
	Filter     string
	IsPresence bool
	IsProgress bool // calls work without it

	source template
	prefix string
}

// Subscriptions lists the subscriptions for a device's replies, progress and presence, given all of its name but the
// last level.
func (p *Profile) Subscriptions(prefix string) []Subscription {
	var subscriptions []Subscription
	for i, t := range append(slices.Clip(p.replies), p.presence, p.progress) {
		if t != nil {
			subscriptions = append(subscriptions, Subscription{
				Filter: t.buildFilter(prefix + "+"), IsPresence: i == len(p.replies), IsProgress: i > len(p.replies),
				source: t, prefix: prefix,
			})
		}
	}
	return subscriptions
}

// PresenceSubscription is the subscription to the presence of the one device with this name.
func (p *Profile) PresenceSubscription(name string) Subscription {
	prefix := name[:strings.LastIndexByte(name, '/')+1]
	return Subscription{Filter: p.PresenceTopic(name), IsPresence: true, source: p.presence, prefix: prefix}
}

// ParseDeviceName returns the name of the device that a topic belongs to.
func (s *Subscription) ParseDeviceName(text string) (string, bool) {
	return s.source.parseDeviceName(s.prefix, text)
}
