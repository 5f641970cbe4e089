package broker

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/devicestate"
)

// A will is the message that is published when its connection fails.
type will struct {
	Message
	delay time.Duration // the Will Delay Interval
}

// extractWill returns the will of connect, or nil. It copies the fields, so that the will does not keep the
// credentials in memory.
func extractWill(connect *packets.Packet) *will {
	params := &connect.Connect
	if !params.WillFlag {
		return nil
	}
	m := newMessage(strings.Clone(params.WillTopic), bytes.Clone(params.WillPayload),
		params.WillQos, params.WillRetain, &params.WillProperties)
	m.ResponseTopic = strings.Clone(m.ResponseTopic)
	m.Correlation = bytes.Clone(m.Correlation)
	return &will{*m, time.Duration(params.WillProperties.WillDelayInterval) * time.Second}
}

// selectWillDelay returns how long the will of c waits for a session with sessionExpiry to be resumed. It returns 0 if
// the will is published at once or not at all.
func (c *conn) selectWillDelay(reason *ReasonError, sessionExpiry time.Duration) time.Duration {
	if c.will == nil || reason.suppressWill {
		return 0
	}
	return min(c.will.delay, sessionExpiry)
}

// A willOwner is a device, or one session of an application.
type willOwner struct {
	deviceID    string
	application *applicationClient
}

// delayedWills holds the wills whose Will Delay Interval is running. Its lock is a leaf.
type delayedWills struct {
	mu      sync.Mutex
	byOwner map[willOwner][]*delayedWill // oldest first
	running sync.WaitGroup               // counts the wills that are neither published nor canceled
}

type delayedWill struct {
	clientIDHash auth.Hash // zero for an application
	timer        *time.Timer
	publish      func(isDue bool) // isDue is false if the delay was cut short
}

// addWill calls publish after delay. If owner has more wills than a device has sessions, its oldest is due at once.
func (w *delayedWills) addWill(owner willOwner, clientIDHash auth.Hash, delay time.Duration, publish func(bool)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	entry := &delayedWill{clientIDHash: clientIDHash, publish: publish}
	w.running.Add(1)
	entry.timer = time.AfterFunc(delay, func() {
		w.publishWills(w.takeWills(owner, func(other *delayedWill) bool { return other == entry }), true)
	})
	w.byOwner[owner] = append(w.byOwner[owner], entry)
	wills := w.byOwner[owner]
	if excessCount := len(wills) - devicestate.MaxSessionsPerDevice; excessCount > 0 {
		wills[excessCount-1].timer.Reset(0)
	}
}

// takeWills removes and returns the wills of owner that satisfy matches.
func (w *delayedWills) takeWills(owner willOwner, matches func(*delayedWill) bool) (taken []*delayedWill) {
	w.mu.Lock()
	defer w.mu.Unlock()
	remaining := slices.DeleteFunc(w.byOwner[owner], func(entry *delayedWill) bool {
		if !matches(entry) {
			return false
		}
		entry.timer.Stop()
		taken = append(taken, entry)
		return true
	})
	if len(remaining) == 0 {
		delete(w.byOwner, owner)
	} else {
		w.byOwner[owner] = remaining
	}
	return taken
}

func (w *delayedWills) publishWills(wills []*delayedWill, isDue bool) {
	for _, entry := range wills {
		entry.publish(isDue)
		w.running.Done()
	}
}

// cancelWills discards the wills of a client that has reconnected.
func (w *delayedWills) cancelWills(owner willOwner, clientIDHash auth.Hash) {
	for range w.takeWills(owner, func(entry *delayedWill) bool { return entry.clientIDHash == clientIDHash }) {
		w.running.Done()
	}
}

// flushWills publishes the wills of owner now. Call it under no lock.
func (w *delayedWills) flushWills(owner willOwner) {
	w.publishWills(w.takeWills(owner, func(*delayedWill) bool { return true }), false)
}

// flushAllWills publishes every will now. Call it under no lock.
func (w *delayedWills) flushAllWills() {
	w.mu.Lock()
	var owners []willOwner
	for owner := range w.byOwner {
		owners = append(owners, owner)
	}
	w.mu.Unlock()
	for _, owner := range owners {
		w.flushWills(owner)
	}
}

// delayWill reports whether the will of d, whose persistent session has been closed, is published later.
func (d *deviceClient) delayWill(reason *ReasonError) (isDelayed bool) {
	delay := d.selectWillDelay(reason, d.persistent.getExpiry())
	if delay == 0 || reason == errDeviceChanged {
		return false
	}
	d.broker.wills.addWill(willOwner{deviceID: d.ID}, d.clientIDHash, delay, func(isDue bool) {
		if !isDue || !d.isSessionResumed() {
			d.publishWill(&d.will.Message)
		}
	})
	return true
}

// isSessionResumed reports whether a later connection, possibly to another node, has stored the session of d.
func (d *deviceClient) isSessionResumed() bool {
	ctx, cancel := context.WithTimeout(context.Background(), storageTimeout)
	defer cancel()
	stored, err := d.broker.DeviceState.LoadSession(ctx, d.persistent.key)
	return err == nil && stored != nil && stored.Generation > d.persistent.generation
}
