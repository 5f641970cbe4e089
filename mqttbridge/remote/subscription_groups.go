package remote

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// A subscriptionGroup is the devices of one profile whose names differ only in their last level. One set of wildcard
// subscriptions serves all of them.
type subscriptionGroup struct {
	subscriptions []*groupSubscription

	// Guarded by Transport.mu.
	refCount       int
	subscribedConn *connection
	err            *apierror.Error // nil if subscribedConn was granted every subscription
}

type groupKey struct {
	profile *profile.Profile
	prefix  string
}

type groupSubscription struct {
	profile.Subscription
	profile    *profile.Profile
	isOptional bool // calls work even if the broker rejects it
}

func getGroupKey(p *profile.Profile, name string) groupKey {
	return groupKey{p, name[:strings.LastIndexByte(name, '/')+1]}
}

// watchDevices maintains a subscriptionGroup for the default profile, for each route, and for the registered devices.
func (t *Transport) watchDevices(ctx context.Context) error {
	t.addGroupRef(&registry.Device{Profile: registry.DefaultProfile}, +1)
	for _, route := range t.bridge.Routes {
		t.addGroupRef(&registry.Device{Profile: route.Profile}, +1)
	}
	groupSubscriber := workerpool.NewCoalescer(func() {
		if c := t.getCurrentConnection(); c != nil {
			t.subscribeGroups(c, false)
		}
	})
	t.bridge.Devices.OnChange(func(before, after *registry.Device) {
		t.setRegistration(before, unregistered)
		t.setRegistration(after, registered)
		isNew := false
		if after != nil && after.HasOwnTopics() {
			isNew = t.addGroupRef(after, +1)
		}
		if before != nil && before.HasOwnTopics() {
			t.addGroupRef(before, -1)
		}
		if c := t.getCurrentConnection(); isNew && c != nil {
			groupSubscriber.Trigger()
			c.waitAfterDeviceChange(groupSubscriber.Idle())
		}
		if before == nil || after == nil || before.Profile != after.Profile || before.TopicName() != after.TopicName() {
			t.resubscribeDevice(cmp.Or(before, after).ID)
		}
		if before != nil && before.Disabled {
			t.notifyChildren(deviceKey{t.bridge.GetProfile(before), before.TopicName()})
		}
	})
	query := registry.DeviceQuery{HasOwnSettings: true}
	return t.bridge.Devices.ForEach(ctx, query, func(device *registry.Device) bool {
		if device.HasOwnTopics() {
			t.addGroupRef(device, +1)
		}
		return true
	})
}

// maxChangeWait bounds how long a change to a device waits for the broker. Each later change waits behind it, including
// a key's revocation, and a cluster node that is 4 s behind the registry rejects all requests.
const maxChangeWait = 1500 * time.Millisecond

// waitAfterDeviceChange waits until subscribed is closed, so that a call after the change finds its subscriptions.
// After a timeout, later changes skip the wait until that channel is closed, and their calls get errSubscribing.
func (c *connection) waitAfterDeviceChange(subscribed <-chan struct{}) {
	if overdue := c.overdueSubscription.Load(); overdue != nil && !overdue.isDone() {
		return
	}
	select {
	case <-subscribed:
	case <-c.ctx.Done():
	case <-time.After(maxChangeWait):
		c.overdueSubscription.Store(&subscriptionRequest{done: subscribed})
	}
}

// addGroupRef adds delta to the reference count of the device's group. It reports whether it has created the group.
func (t *Transport) addGroupRef(device *registry.Device, delta int) (isNew bool) {
	p := t.bridge.GetProfile(device)
	if p.PerConnection {
		return false
	}
	key := getGroupKey(p, device.TopicName())
	t.mu.Lock()
	defer t.mu.Unlock()
	group, known := t.groups[key]
	if !known {
		group = &subscriptionGroup{}
		for _, sub := range p.Subscriptions(key.prefix) {
			group.subscriptions = append(group.subscriptions,
				&groupSubscription{Subscription: sub, profile: p, isOptional: sub.IsProgress})
		}
		for _, parent := range t.listParentsWithPresence(deviceKey{p, device.TopicName()}) {
			sub := parent.profile.PresenceSubscription(parent.name)
			group.subscriptions = append(group.subscriptions,
				&groupSubscription{Subscription: sub, profile: parent.profile, isOptional: true})
		}
		for _, sub := range group.subscriptions {
			t.subscriptions.Add(sub.Filter, sub)
		}
		t.groups[key] = group
	}
	group.refCount += delta
	if group.refCount == 0 {
		for _, sub := range group.subscriptions {
			t.subscriptions.Remove(sub.Filter, sub) // the subscription itself ends with the connection
		}
		delete(t.groups, key)
	}
	return !known
}

// subscribeGroups subscribes c to the groups that it has not requested yet and, if retryRejected is set, to those that
// the broker has rejected.
func (t *Transport) subscribeGroups(c *connection, retryRejected bool) {
	t.subscribeMu.Lock()
	defer t.subscribeMu.Unlock()
	t.subscribeInvokeFilters(c)
	if c.ctx.Err() != nil {
		return // the filters below must not count as the cause of the loss
	}
	rejections := map[*subscriptionGroup]*apierror.Error{}
	t.mu.RLock()
	for _, group := range t.groups {
		if group.subscribedConn != c || (retryRejected && group.err != nil) {
			rejections[group] = nil
		}
	}
	t.mu.RUnlock()
	if len(rejections) == 0 {
		return
	}
	err := t.requestGroups(c, rejections)
	if err == nil {
		err = t.flushSubscriptions(c) // a new connection is ready only with its device subscriptions
	}
	if err != nil {
		c.cancel(err)
		return
	}
	t.mu.Lock()
	for group, rejection := range rejections {
		if rejection != nil && (group.subscribedConn != c || group.err == nil) {
			t.log.Error("a subscription was refused", "broker", t.address, "error", rejection)
		}
		group.subscribedConn = c
		group.err = rejection
	}
	if t.current == c {
		t.unavailableErr = nil
	}
	t.mu.Unlock()
	t.bridge.NotifyAllDevicesChanged()
}

// requestGroups subscribes to the groups in rejections, and sets the value of each rejected one. After an error c must
// be closed.
func (t *Transport) requestGroups(c *connection, rejections map[*subscriptionGroup]*apierror.Error) error {
	var filters []string
	hasProgressFilter := false
	for group := range rejections {
		for _, sub := range group.subscriptions {
			if sub.IsProgress && !t.subscribesToProgress() {
				continue
			}
			if sub.IsPresence || !c.hasDeviceSubscriptions() {
				filters = append(filters, sub.Filter)
				hasProgressFilter = hasProgressFilter || sub.IsProgress
			}
		}
	}
	rejected, err := c.ensureSubscribed(filters)
	t.countProgressLoss(c, hasProgressFilter, err)
	for group := range rejections {
		var required []string
		for _, sub := range group.subscriptions {
			if !sub.isOptional {
				required = append(required, sub.Filter)
			}
		}
		rejections[group] = t.newRejectionError(required, rejected)
	}
	return err
}

// newRejectionError returns nil unless one of filters is in rejected.
func (t *Transport) newRejectionError(filters []string, rejected rejectedFilters) *apierror.Error {
	var descriptions []string
	for _, filter := range filters {
		if reason := rejected[filter]; reason != nil {
			descriptions = append(descriptions, filter+" with "+reason.Error())
		}
	}
	if len(descriptions) == 0 {
		return nil
	}
	return apierror.Errorf(apierror.Unavailable, "the broker %s refused the subscription to %s",
		t.address, strings.Join(descriptions, ", and to "))
}
