package broker

import (
	"context"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
	"golang.org/x/sync/semaphore"
)

// minReceiveBudget is the least memory for the packets over maxHeaderBytes that all connections are reading.
const minReceiveBudget = 128 << 20

// getReceiveBudgetSize returns a size of which the connections of one device can hold at most half.
func (b *Broker) getReceiveBudgetSize() int64 {
	return max(minReceiveBudget, 2*maxConnectionsPerDevice*int64(b.getMaxPayloadSize()+maxHeaderBytes))
}

// reserveReceiveBudget waits until c may read a packet body of size bytes. Until release is called, c is closed if it
// sends nothing for AckTimeout.
func (c *conn) reserveReceiveBudget(size int) (release func(), err error) {
	b := c.broker
	budgets := []*semaphore.Weighted{b.receiveBudget}
	if app, isApplication := c.session.client.(*applicationClient); isApplication {
		budgets = []*semaphore.Weighted{app.usage.receiveBudget, b.receiveBudget}
	}
	releaseBudgets := func(acquired []*semaphore.Weighted) {
		for _, budget := range acquired {
			budget.Release(int64(size))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*b.AckTimeout) // outlasts a stalled holder
	defer cancel()
	for i, budget := range budgets {
		if err := budget.Acquire(ctx, int64(size)); err != nil {
			releaseBudgets(budgets[:i])
			return nil, NewReasonError(packets.ErrServerBusy,
				"a packet of %d bytes waited for memory for twice mqtt.ackTimeout (%v)", size, b.AckTimeout)
		}
	}
	stopWatching := c.watchForStall()
	return func() {
		stopWatching()
		releaseBudgets(budgets)
	}, nil
}

// watchForStall closes c if it sends nothing for AckTimeout, until stop is called.
func (c *conn) watchForStall() (stop func()) {
	timeout := c.broker.AckTimeout
	stopped := make(chan struct{})
	timer := time.AfterFunc(timeout, func() {
		for c.idleDuration() < timeout {
			select {
			case <-stopped:
				return
			case <-time.After(timeout - c.idleDuration()):
			}
		}
		c.close(NewReasonError(packets.ErrUnspecifiedError,
			"the client left a large packet incomplete for %v (mqtt.ackTimeout)", timeout))
	})
	return func() {
		timer.Stop()
		close(stopped)
	}
}
