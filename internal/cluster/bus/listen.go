package bus

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/rueidis"

	"github.com/twoway/twoway/internal/cluster/wire"
)

const (
	probeInterval   = time.Second
	maxMissedProbes = 3
)

var errProbeTimeout = fmt.Errorf("the subscription missed %d consecutive probe messages", maxMissedProbes)

// Listen subscribes to this node's messages, calls onSubscribed, and returns the error that ends the subscription.
func (b *Bus) Listen(ctx context.Context, onSubscribed func()) error {
	client, err := b.redis.Client()
	if err != nil {
		return err
	}
	connection, release := client.Dedicate()
	defer b.discardPartialBatches()
	defer release()
	defer connection.Close()
	closed := connection.SetPubSubHooks(rueidis.PubSubHooks{
		OnMessage: func(message rueidis.PubSubMessage) { b.receiveFrame([]byte(message.Message)) },
	})
	requestCtx, cancel := NewRequestContext()
	defer cancel()
	subscribe := connection.B().Ssubscribe().Channel(b.channelName(b.nodeID)).Build()
	if err := connection.Do(requestCtx, subscribe).Error(); err != nil {
		return fmt.Errorf("SSUBSCRIBE failed (Redis 7 or later is required): %w", err)
	}
	onSubscribed()
	return b.monitorSubscription(ctx, closed)
}

// monitorSubscription sends probes to this node, because after a failover a subscription can stay open on a server that
// is no longer the primary.
func (b *Bus) monitorSubscription(ctx context.Context, closed <-chan error) error {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for missedCount := 0; missedCount < maxMissedProbes; {
		b.probes.Send(b.nodeID, &wire.Empty{})
		select {
		case err := <-closed:
			return fmt.Errorf("the connection was lost: %w", err)
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		missedCount++
		wasReceived := b.probeReceived.Swap(false)
		if wasReceived {
			missedCount = 0
		}
	}
	return errProbeTimeout
}
