package remote

import (
	"context"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/timeutil"
)

// The delay between attempts to replace an MQTT 3.1.1 connection doubles from initialUpgradeDelay to maxUpgradeDelay.
const (
	initialUpgradeDelay = 2 * time.Second
	maxUpgradeDelay     = 5 * time.Minute
)

var (
	errNoConnack     = errors.New("the broker did not respond to an MQTT 5 CONNECT")
	errMQTT5Rejected = errors.New("the broker did not respond with an MQTT 5 CONNACK")
	errUpgrade       = errors.New("the gateway is reconnecting with MQTT 5")
)

// connect opens the shared connection with the version that broker.version selects.
func (t *Transport) connect(ctx context.Context) (*connection, error) {
	open := func(version string) (*connection, error) {
		return t.openConnection(ctx, version, t.settings.ClientID, t.handleMessage)
	}
	if t.settings.Version != autoVersion {
		return open(t.settings.Version)
	}
	c, err := open(version5)
	switch {
	case errors.Is(err, errMQTT5Rejected):
		t.supportsMQTT5.Store(false)
		return open(version311)
	case !errors.Is(err, errNoConnack) || t.supportsMQTT5.Load():
		return c, err
	}
	// Either the broker closes MQTT 5 connections silently, or it was unreachable behind a load balancer.
	fallback, err := open(version311)
	if err != nil {
		return nil, err
	}
	c, err = open(version5)
	if err != nil {
		fallback.mayUpgrade = !errors.Is(err, errMQTT5Rejected)
		return fallback, nil
	}
	fallback.stop(errUpgrade)
	return c, nil
}

// runUpgradeLoop ends c, an MQTT 3.1.1 connection, once the broker has accepted an MQTT 5 one. A reply during the
// reconnect would be lost, so it waits for the calls on c to expire, unless a device cannot be called without MQTT 5.
func (t *Transport) runUpgradeLoop(c *connection) {
	for delay := initialUpgradeDelay; !t.supportsMQTT5.Load(); delay = min(2*delay, maxUpgradeDelay) {
		if !timeutil.Sleep(c.ctx, delay) {
			return
		}
		probe, err := t.openProbeConnection(c.ctx, version5)
		if errors.Is(err, errMQTT5Rejected) {
			return
		}
		if err == nil {
			probe.stop(errUpgrade)
		}
	}
	for !t.needsMQTT5() && !c.isIdle() {
		if !timeutil.Sleep(c.ctx, initialUpgradeDelay) {
			return
		}
	}
	_ = c.roundTrip() // closing the socket would drop the commands that the broker has not read
	c.cancel(errUpgrade)
}

func (t *Transport) needsMQTT5() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for key := range t.groups {
		if key.profile.NeedsMQTT5() {
			return true
		}
	}
	return false
}
