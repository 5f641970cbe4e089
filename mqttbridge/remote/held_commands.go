package remote

import (
	"context"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// A heldCommand waits for presence lookups or probes, or for an earlier command to its device that does. It delays
// no other device's commands, and stays cancellable.
type heldCommand struct {
	queuedCommand
	lookups         []*presenceLookup
	lookupsDeadline time.Time
	features        []feature
}

// submitCommand queues command for the writer, or holds it. It never blocks.
func (t *Transport) submitCommand(c *connection, command heldCommand) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.ctx.Err() != nil:
		return errBrokerLost
	case c.unsentBytes.Load() >= int64(t.settings.MaxUnsent):
		return apierror.Errorf(apierror.GatewayBusy,
			"the commands that the broker has yet to read exceed %d bytes (broker.maxUnsent); retry shortly",
			t.settings.MaxUnsent)
	}
	c.unsentBytes.Add(command.sizeBytes())
	if !command.isResult && command.deadline.After(c.lastDeadline) {
		c.lastDeadline = command.deadline
	}
	earlier, isHolding := c.held[command.device]
	if !isHolding && len(command.lookups)+len(command.features) == 0 {
		c.enqueueLocked(command.queuedCommand)
		return nil
	}
	c.held[command.device] = append(earlier, command)
	if device := command.device; !isHolding {
		c.running.Go(func() { t.releaseHeldCommands(c, device) })
	}
	return nil
}

// releaseHeldCommands handles the held commands of device in order, until there are none.
func (t *Transport) releaseHeldCommands(c *connection, device string) {
	for commands := c.takeHeld(device); len(commands) > 0; commands = c.takeHeld(device) {
		for i := range commands {
			command := &commands[i]
			if err := t.releaseCommand(c, command); err != nil {
				c.unsentBytes.Add(-command.sizeBytes())
				if !errors.Is(err, context.DeadlineExceeded) { // the call's own timer reports that
					command.reporter.Fail(apierror.AsError(err))
				}
			}
			*command = heldCommand{}
		}
	}
}

// takeHeld ends the hold on device if it returns nothing.
func (c *connection) takeHeld(device string) []heldCommand {
	c.mu.Lock()
	defer c.mu.Unlock()
	commands := c.held[device]
	c.held[device] = nil
	if len(commands) == 0 {
		delete(c.held, device)
	}
	return commands
}

// releaseCommand passes command to the writer, unless it returns an error.
func (t *Transport) releaseCommand(c *connection, command *heldCommand) error {
	waitForLookups(c.ctx, command.lookups, command.lookupsDeadline)
	ctx, cancel := context.WithDeadline(c.ctx, command.deadline)
	defer cancel()
	unverified, err := t.verifyFeatures(ctx, c, command.features)
	if len(unverified) > 0 {
		defer c.probeSemaphore.Release(1)
		command.writeResult = make(chan bool, 1)
		// A probe may have just taken over c, whose context ends a moment later. The command must not count as the cause.
		if err := c.roundTrip(); err != nil {
			return errBrokerLost
		}
	}
	if c.ctx.Err() != nil {
		return errBrokerLost
	}
	if err != nil {
		return err
	}
	if err := t.checkStillOnline(command); err != nil {
		return err
	}
	if err := c.enqueue(command.queuedCommand); err != nil {
		return err
	}
	if command.writeResult == nil {
		return nil
	}
	isWritten := <-command.writeResult
	if isWritten {
		t.recordUnprobedResult(c, unverified)
	}
	return nil
}

// checkStillOnline returns an error with which a call that has waitForDevice returns to its queue.
func (t *Transport) checkStillOnline(command *heldCommand) error {
	if command.isResult {
		return nil
	}
	if state := t.resolvePresence(command.key); state != nil && !state.isOnline {
		return rpc.NewLinkClosedError(t.newOfflineError(command.device, command.key, state).Detail)
	}
	return nil
}
