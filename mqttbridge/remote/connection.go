package remote

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/tracecontext"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// A connection sends commands to the broker in the order in which they were queued. When it ends, its queued commands
// fail: none is kept for the next connection.
type connection struct {
	client
	brokerLimits
	bridge  *mqttbridge.Bridge
	version string
	qos     byte
	since   time.Time
	socket  *socket
	filters []string // the wildcard subscriptions; guarded by Transport.subscribeMu

	overdueSubscription atomic.Pointer[subscriptionRequest] // see waitAfterDeviceChange

	receivesInvocations bool // filters should include the invoke topics; guarded by Transport.subscribeMu

	// Set only after EnableDeviceSubscriptions.
	replyFilters    replyFilters                    // guarded by Transport.subscribeMu
	requests        map[string]*subscriptionRequest // by device id; guarded by Transport.mu
	nextBatch       *subscriptionBatch              // nil while empty; guarded by Transport.mu
	batchReady      chan struct{}                   // has a value while nextBatch may be set
	checkSubscribed func(device string, key deviceKey) *apierror.Error

	mayUpgrade bool // it is MQTT 3.1.1 although the broker has not rejected MQTT 5

	probeSemaphore   *semaphore.Weighted // admits one command with unverified features
	acceptedFeatures featureTable        // the largest values that the broker has accepted
	failedProbes     featureTable        // the smallest values for which it has closed a probe connection

	lookups                                  *presenceLookups // nil on a probe connection
	lookupRejectionLogged, lookupLossCounted sync.Once
	bursts                                   burstDetector

	unsentBytes atomic.Int64 // of the commands in held and queue

	ctx     context.Context // is cancelled with the cause when the connection ends
	cancel  context.CancelCauseFunc
	running sync.WaitGroup

	mu           sync.Mutex
	queue        []queuedCommand
	queueReady   chan struct{}            // has a value while the queue may not be empty
	held         map[string][]heldCommand // by device id; a device has an entry while releaseHeldCommands runs for it
	lastDeadline time.Time                // the latest of any submitted command
}

type queuedCommand struct {
	device   string
	key      deviceKey
	message  profile.Message
	trace    *tracecontext.Context // may be nil
	deadline time.Time
	isOneWay bool
	isResult bool // it responds to a call from the device, so it needs neither presence nor a reply subscription
	reporter rpc.DeliveryReporter
	confirm  confirmation
	// writeResult, unless nil, receives whether the command was passed to the socket.
	writeResult chan bool
}

// commandOverheadBytes is about the memory that a queued command retains in addition to its message.
const commandOverheadBytes = 1024

func (command *queuedCommand) sizeBytes() int64 {
	return int64(commandOverheadBytes + getPacketSize(&command.message))
}

func (command *queuedCommand) reportWriteResult(isWritten bool) {
	if command.writeResult != nil {
		command.writeResult <- isWritten
	}
}

var (
	errBrokerLost = apierror.Errorf(apierror.Unavailable,
		"the connection to the broker was lost; see delivery before you retry")
	errNoPuback = errors.New("the broker left a command unacknowledged (broker.timeout)")
)

func (c *connection) enqueue(command queuedCommand) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return errBrokerLost
	}
	c.enqueueLocked(command)
	return nil
}

func (c *connection) enqueueLocked(command queuedCommand) {
	c.queue = append(c.queue, command)
	workerpool.SendSignal(c.queueReady)
}

// isPacketLimitKnown is true for MQTT 5, whose brokers announce a limit if they have one.
func (c *connection) isPacketLimitKnown() bool { return c.maxPacket > 0 || c.version == version5 }

// isIdle reports whether every call that has used c is past its deadline.
func (c *connection) isIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().After(c.lastDeadline)
}

// isClosedByBroker reports whether a request has failed with err because the broker closed c, rather than for a timeout
// or because the gateway did.
func (c *connection) isClosedByBroker(err error) bool {
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	return c.socket.isClosedByPeer.Load() || errors.Is(context.Cause(c.ctx), errServerDisconnect)
}

func (c *connection) takeQueue(spare []queuedCommand) []queuedCommand {
	clear(spare)
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.queue
	c.queue = spare[:0]
	return taken
}

func (c *connection) start() {
	window := make(chan struct{}, c.maxInFlight)
	unconfirmed := make(chan queuedCommand, c.maxInFlight)
	c.running.Go(func() {
		defer close(unconfirmed)
		var commands []queuedCommand
		for open := true; open; {
			select {
			case <-c.queueReady:
			case <-c.ctx.Done():
				open = false
			}
			commands = c.takeQueue(commands)
			for i := range commands {
				command := &commands[i]
				sizeBytes := command.sizeBytes()
				isWritten := c.writeCommand(command, window)
				command.message = profile.Message{}
				c.unsentBytes.Add(-sizeBytes)
				if isWritten {
					unconfirmed <- *command
				} else {
					command.reportWriteResult(false)
				}
			}
		}
	})
	c.running.Go(func() {
		ackTimer := time.AfterFunc(time.Hour, func() { c.cancel(errNoPuback) })
		ackTimer.Stop()
		for command := range unconfirmed {
			ackTimer.Reset(c.socket.timeout)
			code, err := command.confirm(c.ctx)
			ackTimer.Stop()
			<-window
			c.reportDelivery(&command, code, err)
			command.reportWriteResult(true)
		}
	})
}

// writeCommand waits for capacity in window before it begins the write, so the call stays cancellable until then.
func (c *connection) writeCommand(command *queuedCommand, window chan struct{}) (isWritten bool) {
	select {
	case window <- struct{}{}:
	case <-c.ctx.Done():
	}
	var subscriptionErr *apierror.Error // checked here, since the device may have been unsubscribed meanwhile
	if c.hasDeviceSubscriptions() && !command.isResult {
		subscriptionErr = c.checkSubscribed(command.device, command.key)
	}
	switch remaining := time.Until(command.deadline); {
	case c.ctx.Err() != nil:
		command.reporter.Fail(errBrokerLost)
	case subscriptionErr != nil:
		<-window
		command.reporter.Fail(subscriptionErr)
	case remaining <= 0:
		<-window
	default:
		mayWrite := command.reporter.TryBeginWrite()
		if !mayWrite {
			<-window
			return false
		}
		c.bridge.Trace(command.device, transport.Out, transport.Publish, &command.message)
		command.confirm = c.publish(c.ctx, &command.message, command.trace, remaining)
		return true
	}
	return false
}

// errorCodesByReason lists the PUBACK reason codes for which a retry of the same command cannot succeed.
var errorCodesByReason = map[reasonCode]apierror.Code{
	reasonTopicNameInvalid: apierror.InvalidRequest,
	reasonPacketTooLarge:   apierror.TooLarge,
}

func (c *connection) reportDelivery(command *queuedCommand, code reasonCode, err error) {
	reporter := command.reporter
	isOneWay := command.isOneWay
	onFlush := func(written bool) {
		if written {
			reporter.Delivered(rpc.Sent)
		} else if isOneWay {
			reporter.Fail(errBrokerLost) // a two-way call may still get its reply on the next connection
		}
	}
	switch {
	case err != nil:
		c.cancel(err)
		onFlush(false)
	case code == reasonNoSubscribers:
		reporter.Reject(apierror.Errorf(apierror.DeviceOffline,
			"the broker reports that no client has subscribed to the command's topic; retry when the device is back"))
	case code >= reasonUnspecified:
		errorCode := cmp.Or(errorCodesByReason[code], apierror.Unavailable)
		reporter.Reject(apierror.Errorf(errorCode, "the broker rejected the command with %v", code))
	case c.qos == 0:
		c.socket.afterFlush(onFlush)
	default:
		onFlush(true)
	}
}

func (c *connection) stop(cause error) {
	c.cancel(cause)
	c.close()
	c.running.Wait()
}
