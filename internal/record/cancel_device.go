package record

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/rpc"
)

// cancelPageSize is the number of calls that CancelDeviceCalls reads at a time.
const cancelPageSize = 256

// CancelDeviceCalls is Cancel for each open call of device within the scope of key. It returns how many have become
// Cancelled, also with an error. It starts at the end of each queue, so that no cancellation lets a later call be sent.
func (t *Tracker) CancelDeviceCalls(ctx context.Context, device string, key *auth.Key) (int, error) {
	c := &deviceCancellation{tracker: t, device: device, key: key}
	err := c.cancelOrdinaryCalls(ctx)
	if err == nil && t.store.HasCalls() {
		err = c.cancelCommands(ctx)
	}
	return int(c.cancelledCount.Load()), err
}

type deviceCancellation struct {
	tracker        *Tracker
	device         string
	key            *auth.Key
	cancelledCount atomic.Int64
}

func (c *deviceCancellation) cancelOrdinaryCalls(ctx context.Context) error {
	t := c.tracker
	for query := (Query{Device: c.device, State: Queued}); ; {
		remote, err := t.peers.ListLocal(query, cancelPageSize, c.key)
		if err != nil {
			return err
		}
		queued := slices.Concat(t.ListLocal(query, cancelPageSize, c.key), remote)
		page, isFull := query.selectFirst(query.toCandidates(queued), cancelPageSize)
		for _, call := range page {
			if err := c.withdrawCall(ctx, call.cursor.ID); err != nil {
				return err
			}
			query.After = call.cursor
		}
		if !isFull {
			return nil
		}
	}
}

// withdrawCall cancels a call or an attempt whose command may be unwritten.
func (c *deviceCancellation) withdrawCall(ctx context.Context, id string) error {
	if err := c.tracker.cancelOnAllNodes(id); err != nil {
		return err
	}
	r, err := c.tracker.findByID(ctx, id)
	if r != nil && r.State == Cancelled {
		c.cancelledCount.Add(1)
	}
	return err
}

// cancelCommands reads the persistent commands of all states at once. A query for each state would miss a command
// whose unwritten attempt is rolled back between them.
func (c *deviceCancellation) cancelCommands(ctx context.Context) error {
	query := SummaryQuery{Device: c.device, Devices: []string{c.device}, InOutbox: true}
	for {
		page, err := c.tracker.store.ListCallSummaries(ctx, query, cancelPageSize)
		if err != nil {
			return err
		}
		for _, state := range []State{Queued, Running} {
			if err := c.cancelCommandsInState(ctx, page, state); err != nil {
				return err
			}
		}
		if len(page) < cancelPageSize {
			return nil
		}
		query.After = query.GetCursor(&page[len(page)-1])
	}
}

// cancelCommandsInState cancels concurrently, so that the commands share commits.
func (c *deviceCancellation) cancelCommandsInState(ctx context.Context, page []Summary, state State) error {
	var group errgroup.Group
	for _, command := range page {
		if command.State == state && isInScope(c.key, command.Device, command.Method) {
			group.Go(func() error { return c.cancelCommand(ctx, command.ID) })
		}
	}
	return group.Wait()
}

func (c *deviceCancellation) cancelCommand(ctx context.Context, id string) error {
	r, isChanged, err := c.tracker.Apply(id, Cancel{Err: ErrCancelled, At: time.Now()})
	switch {
	case r == nil:
	case r.State == Running && r.Delivery == rpc.Sent:
		return c.withdrawCall(ctx, id)
	case isChanged && r.State == Cancelled:
		c.cancelledCount.Add(1)
	}
	return err
}
