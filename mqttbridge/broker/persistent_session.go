package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/devicestate"
)

// minSessionRenewalInterval bounds the write rate of a connection with a short session expiry.
const minSessionRenewalInterval = time.Minute

// A persistentSession stores the subscriptions of a device connection that requested a session. It never stores a
// message, so a command cannot be replayed.
//
// A crash records no disconnect time. While the device is connected, the stored expiry time therefore includes one
// renewal interval, and a timer renews it.
type persistentSession struct {
	state      *devicestate.State
	key        devicestate.SessionKey
	generation int64

	mu            sync.Mutex
	expiry        time.Duration // how long the session outlives its connection
	subscriptions []devicestate.Subscription
	renewalTimer  *time.Timer // nil until the first save
	isClosed      bool
}

// openSession sets d.persistent if connect requests a session that outlives the connection. It returns the session
// to resume, or nil, and discards a stored one that must not be resumed again. Call it under no lock.
func (d *deviceClient) openSession(connect *packets.Packet) (resumed *devicestate.Session, err error) {
	if d.clientIDHash == (auth.Hash{}) {
		return nil, nil
	}
	state := d.broker.DeviceState
	key := devicestate.SessionKey{DeviceID: d.ID, DeviceUUID: d.UUID, ClientIDHash: d.clientIDHash}
	ctx, cancel := context.WithDeadline(context.Background(), d.connectedAt.Add(d.broker.ConnectTimeout))
	defer cancel()
	stored, err := state.LoadSession(ctx, key)
	if err != nil {
		return nil, NewReasonError(packets.ErrServerUnavailable,
			"cannot load the session of device %q: %v", d.ID, err)
	}
	now := time.Now()
	generation := now.UnixMicro()
	if stored != nil {
		generation = max(generation, stored.Generation+1) // another node's clock may be ahead
	}
	expiry := d.broker.selectSessionExpiry(connect)
	if expiry > 0 {
		d.persistent = &persistentSession{state: state, key: key, generation: generation, expiry: expiry}
	}
	if stored == nil || !stored.ExpiresAt.After(now) {
		return nil, nil
	}
	if connect.Connect.Clean || expiry == 0 {
		state.SaveSession(&devicestate.Session{SessionKey: key, Generation: generation, ExpiresAt: now}).Wait()
	}
	if connect.Connect.Clean {
		return nil, nil
	}
	return stored, nil
}

// restoreSubscriptions subscribes to each of subscriptions, with the checks of a SUBSCRIBE.
// It returns the rejections by filter.
func (s *session) restoreSubscriptions(subscriptions []devicestate.Subscription) map[string]*ReasonError {
	rejections := map[string]*ReasonError{}
	for _, stored := range subscriptions {
		_, rejection := s.subscribe(&packets.Subscription{
			Filter: stored.Filter, Qos: stored.QoS, Identifier: stored.Identifier,
			NoLocal: stored.NoLocal, RetainAsPublished: stored.RetainAsPublished, RetainHandling: sendRetainedNever,
		})
		if rejection != nil {
			rejections[stored.Filter] = rejection
		}
	}
	return rejections
}

// toStoredSubscriptions never returns nil.
func toStoredSubscriptions(subscriptions []*subscription) []devicestate.Subscription {
	stored := make([]devicestate.Subscription, len(subscriptions))
	for i, sub := range subscriptions {
		stored[i] = devicestate.Subscription{
			Filter: sub.rawFilter, QoS: sub.qos, Identifier: sub.identifier,
			NoLocal: sub.noLocal, RetainAsPublished: sub.retainAsPublished,
		}
	}
	return stored
}

// saveSession queues the current subscriptions if d has a persistent session and they differ from the saved ones.
func (d *deviceClient) saveSession() devicestate.PendingWrite {
	p := d.persistent
	if p == nil {
		return devicestate.PendingWrite{}
	}
	subscriptions := toStoredSubscriptions(d.session.listSubscriptions())
	p.mu.Lock()
	defer p.mu.Unlock()
	isUnchanged := p.renewalTimer != nil && slices.Equal(subscriptions, p.subscriptions)
	if p.isClosed || isUnchanged {
		return devicestate.PendingWrite{}
	}
	p.subscriptions = subscriptions
	return p.renewLocked()
}

func (p *persistentSession) renew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isClosed {
		p.renewLocked()
	}
}

func (p *persistentSession) renewLocked() devicestate.PendingWrite {
	interval := max(p.expiry/2, minSessionRenewalInterval)
	if p.renewalTimer == nil {
		p.renewalTimer = time.AfterFunc(interval, p.renew)
	} else {
		p.renewalTimer.Reset(interval)
	}
	return p.saveLocked(time.Now().Add(interval).Add(p.expiry))
}

func (p *persistentSession) saveLocked(expiresAt time.Time) devicestate.PendingWrite {
	return p.state.SaveSession(&devicestate.Session{
		SessionKey: p.key, Generation: p.generation, ExpiresAt: expiresAt, Subscriptions: p.subscriptions,
	})
}

func (p *persistentSession) getExpiry() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.expiry
}

// setExpiry applies the Session Expiry Interval of a DISCONNECT.
func (p *persistentSession) setExpiry(expiry time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiry = expiry
}

// close starts the session's expiry. Call it before session.end clears the subscriptions. It never blocks.
func (p *persistentSession) close(closeReason *ReasonError) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isClosed = true
	if p.renewalTimer == nil {
		return
	}
	p.renewalTimer.Stop()
	// A write for each connection would delay a shutdown, and a deleted device must not write to its successor's
	// session. In both cases the last renewal sets the expiry time.
	if closeReason != errShutdown && closeReason != errDeviceChanged {
		p.saveLocked(time.Now().Add(p.expiry))
	}
}
