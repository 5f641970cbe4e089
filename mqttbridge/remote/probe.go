package remote

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/mqttbridge/profile"
)

const (
	// probeResultTTL is how long a failed probe rejects commands, since the broker's limit may be raised.
	probeResultTTL = time.Minute
	// firstLossTTL is how long the first loss of the shared connection rejects commands, since the broker may have
	// failed for another reason. A second loss in the same dimension rejects them until the gateway restarts.
	firstLossTTL = 10 * time.Minute
)

// filterUnverified removes from features those that the broker has accepted on c. It fails if the broker is known to
// reject one.
func (t *Transport) filterUnverified(c *connection, features []feature) ([]feature, error) {
	features = slices.DeleteFunc(features, func(f feature) bool {
		maxAccepted, _ := c.acceptedFeatures.get(f.dimension)
		return f.value <= maxAccepted
	})
	for _, f := range features {
		if c.failedProbes.isRejected(f) || t.connectionLosses.isRejected(f) {
			return nil, f.newRejectionError()
		}
	}
	return features, nil
}

// verifyFeatures probes features, one command at a time. It returns those without a conclusive result, and then
// the caller holds c.probeSemaphore. It fails if the broker rejects one, or if ctx ends.
func (t *Transport) verifyFeatures(ctx context.Context, c *connection, features []feature) ([]feature, error) {
	features, err := t.filterUnverified(c, features)
	if len(features) == 0 {
		return nil, err
	}
	if err := c.probeSemaphore.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	features, err = t.filterUnverified(c, features)
	for i := 0; i < len(features); {
		probed := features[i]
		isConclusive := t.probeFeature(c, probed)
		if isConclusive {
			features, err = t.filterUnverified(c, features) // removes probed, or fails
		} else {
			i++
		}
	}
	if len(features) == 0 {
		c.probeSemaphore.Release(1)
	}
	return features, err
}

// probeFeature publishes a message with f on a connection of its own, and records in c whether the broker closes it.
func (t *Transport) probeFeature(c *connection, f feature) (isConclusive bool) {
	if f.dimension == resultTopics {
		return false // a device would receive the probe
	}
	isCharacter := f.dimension >= 0
	if t.hasProbeTakeover.Load() || (isCharacter && c.version == version5) {
		return false // no MQTT 5 broker is known to reject a character, and a probe risks a takeover
	}
	probe, err := t.openProbeConnection(c.ctx, c.version)
	if err == nil {
		defer probe.stop(context.Canceled)
	}
	sharedErr := c.roundTrip()
	if c.isClosedByBroker(sharedErr) {
		t.hasProbeTakeover.Store(true)
		return false
	}
	if err != nil {
		t.log.Warn("a probe connection to the broker failed", "broker", t.address, "error", err)
		return false
	}
	if err := probe.publishAndWait(&profile.Message{Topic: probeTopic}); err != nil {
		return false // the broker's ACL does not allow the topic
	}
	err = probe.publishAndWait(f.buildProbe())
	if err == nil {
		c.acceptedFeatures.set(f.dimension, featureLimit{value: f.value})
		return true
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	if err := c.roundTrip(); err != nil {
		return false // the broker has closed both connections
	}
	c.failedProbes.set(f.dimension, featureLimit{f.value, time.Now().Add(probeResultTTL)})
	return true
}

// openProbeConnection opens a connection that has no subscriptions, with a client id of its own.
func (t *Transport) openProbeConnection(ctx context.Context, version string) (*connection, error) {
	clientID := t.settings.ClientID
	if clientID != "" {
		clientID += "-" + auth.NewSecret()[:8]
	}
	return t.openConnection(ctx, version, clientID, func(*inboundMessage) {})
}

// publishAndWait returns once the broker has handled m, or has closed the connection.
func (c *connection) publishAndWait(m *profile.Message) error {
	ctx, cancel := context.WithTimeout(c.ctx, c.socket.timeout)
	defer cancel()
	if _, err := c.publish(ctx, m, nil, time.Second)(ctx); err != nil {
		return err
	}
	return c.roundTrip()
}

// recordUnprobedResult waits for the broker to handle a command that was written to c with unverified features.
// If the broker closes c instead, it rejects the first of them, so that the loss does not repeat indefinitely.
func (t *Transport) recordUnprobedResult(c *connection, features []feature) {
	err := c.roundTrip()
	if err == nil {
		for _, f := range features {
			c.acceptedFeatures.set(f.dimension, featureLimit{value: f.value})
		}
	}
	if !c.isClosedByBroker(err) {
		return
	}
	suspect := features[0]
	// Halving bounds the number of losses that ever smaller commands can cause.
	limit := featureLimit{value: max(1, suspect.value/2)}
	if _, isRepeated := t.connectionLosses.get(suspect.dimension); !isRepeated {
		limit.expiresAt = time.Now().Add(firstLossTTL)
	}
	t.connectionLosses.set(suspect.dimension, limit)
	t.log.Error("the broker closed the connection after a command, so similar commands are rejected",
		"broker", t.address, "error", suspect.newRejectionError())
}
