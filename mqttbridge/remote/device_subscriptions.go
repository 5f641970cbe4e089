package remote

import (
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/workerpool"
)

// A subscriptionRequest is a request for one device's reply subscriptions on one connection.
type subscriptionRequest struct {
	done <-chan struct{}

	// Set before done is closed.
	key deviceKey // identifies the topics; zero if the device has none
	err *apierror.Error
}

// A subscriptionBatch holds the changes that are sent to the broker together.
type subscriptionBatch struct {
	requests map[string]*subscriptionRequest // by device id; nil to unsubscribe
	done     chan struct{}
}

func (request *subscriptionRequest) isDone() bool {
	select {
	case <-request.done:
		return true
	default:
		return false
	}
}

// EnableDeviceSubscriptions replaces the wildcard reply subscriptions with one set for each device that is passed to
// SubscribeReplies, so that several Transports can use one broker and each reply reaches one of them. It also adds a
// random suffix to Settings.ClientID. Call it before Start.
func (t *Transport) EnableDeviceSubscriptions() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscribedDevices = map[string]struct{}{}
	if t.settings.ClientID != "" {
		t.settings.ClientID += "-" + auth.NewSecret()[:8] // a broker disconnects a client whose id is reused
	}
}

// initDeviceSubscriptions prepares a new connection, and requests t.subscribedDevices on it. It requires t.mu.
func (t *Transport) initDeviceSubscriptions(c *connection) {
	c.replyFilters = replyFilters{
		byDevice: map[string][]string{}, refCounts: map[string]int{}, isSubscribed: map[string]bool{},
	}
	c.requests = map[string]*subscriptionRequest{}
	c.batchReady = make(chan struct{}, 1)
	c.checkSubscribed = func(id string, key deviceKey) *apierror.Error { return t.checkSubscribed(c, id, key) }
	for id := range t.subscribedDevices {
		c.requestSubscription(id)
	}
}

func (c *connection) hasDeviceSubscriptions() bool { return c.requests != nil }

// SubscribeReplies returns once the broker has acknowledged the subscriptions to a device's replies, or immediately if
// there is no connection. After an error the subscriptions are retried, until UnsubscribeReplies.
func (t *Transport) SubscribeReplies(id string) error {
	t.mu.Lock()
	c := t.current
	if t.subscribedDevices != nil {
		t.subscribedDevices[id] = struct{}{}
	}
	if t.subscribedDevices == nil || c == nil {
		t.mu.Unlock()
		return nil
	}
	request := c.requests[id]
	if request == nil {
		request = c.requestSubscription(id)
	}
	t.mu.Unlock()
	if t.getDeviceKey(id).profile == nil {
		return nil
	}
	return c.waitForSubscription(request)
}

// UnsubscribeReplies ends the subscriptions to a device's replies, in the background.
func (t *Transport) UnsubscribeReplies(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.subscribedDevices, id)
	if c := t.current; c != nil && c.requests[id] != nil {
		delete(c.requests, id)
		c.addToBatch(id, nil)
	}
}

// resubscribeDevice updates a device's subscriptions after its topics have changed.
func (t *Transport) resubscribeDevice(id string) {
	t.mu.Lock()
	c := t.current
	if c == nil || c.requests[id] == nil {
		t.mu.Unlock()
		return
	}
	request := c.requestSubscription(id)
	t.mu.Unlock()
	c.waitAfterDeviceChange(request.done) // checkSubscribed reports a rejection to the device's calls
}

func (t *Transport) retryRejected(c *connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, request := range c.requests {
		if request.isDone() && request.err != nil {
			c.requestSubscription(id)
		}
	}
}

// getDeviceKey returns the zero key for a device that is unknown or cannot use this broker. It does no I/O.
func (t *Transport) getDeviceKey(id string) deviceKey {
	device, err := t.bridge.PeekDevice(id)
	if err != nil {
		return deviceKey{}
	}
	if p := t.bridge.GetProfile(device); !p.PerConnection {
		return deviceKey{p, device.TopicName()}
	}
	return deviceKey{}
}

// checkSubscribed returns an error unless c is subscribed to the device's replies on the topics of key.
func (t *Transport) checkSubscribed(c *connection, id string, key deviceKey) *apierror.Error {
	t.mu.RLock()
	request := c.requests[id]
	t.mu.RUnlock()
	switch {
	case request == nil || !request.isDone():
		return errSubscribing
	case request.err == nil && request.key != key:
		return errSubscribing
	}
	return request.err
}

// requestSubscription replaces the device's earlier request. It requires Transport.mu.
func (c *connection) requestSubscription(id string) *subscriptionRequest {
	request := &subscriptionRequest{}
	request.done = c.addToBatch(id, request)
	c.requests[id] = request
	return request
}

func (c *connection) addToBatch(id string, request *subscriptionRequest) (done <-chan struct{}) {
	if c.nextBatch == nil {
		c.nextBatch = &subscriptionBatch{requests: map[string]*subscriptionRequest{}, done: make(chan struct{})}
		workerpool.SendSignal(c.batchReady)
	}
	c.nextBatch.requests[id] = request
	return c.nextBatch.done
}

func (c *connection) waitForSubscription(request *subscriptionRequest) error {
	select {
	case <-request.done:
		if request.err != nil {
			return request.err
		}
	case <-c.ctx.Done(): // the next connection repeats the request
	}
	return nil
}

// flushSubscriptions sends c.nextBatch to the broker. It requires t.subscribeMu. After an error c must be closed.
func (t *Transport) flushSubscriptions(c *connection) error {
	t.mu.Lock()
	next := c.nextBatch
	c.nextBatch = nil
	t.mu.Unlock()
	if next == nil {
		return nil
	}
	filtersByDevice := make(map[string][]string, len(next.requests))
	requiredFilters := make(map[string][]string, len(next.requests))
	hasProgressFilter := false
	for id, request := range next.requests {
		filtersByDevice[id] = nil
		if request == nil {
			continue
		}
		request.key = t.getDeviceKey(id)
		p := request.key.profile
		if p == nil {
			continue
		}
		requiredFilters[id] = removeCoveredFilters(p.ReplyFilters(request.key.name))
		filtersByDevice[id] = requiredFilters[id]
		if filter := p.ProgressFilter(request.key.name); filter != "" && t.subscribesToProgress() {
			hasProgressFilter = true
			filtersByDevice[id] = append(slices.Clip(requiredFilters[id]), filter)
		}
	}
	rejected, err := c.updateReplyFilters(filtersByDevice)
	t.countProgressLoss(c, hasProgressFilter, err)
	if err != nil {
		return err
	}
	for id, filters := range requiredFilters {
		next.requests[id].err = t.newRejectionError(filters, rejected)
	}
	close(next.done)
	return nil
}
