package outbox

import (
	"time"

	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	// lookupWorkerCount leaves database connections for calls when many devices connect or are imported at once.
	lookupWorkerCount = 4
	// maxQueuedLookups is the number of changed devices beyond which one rescan replaces their lookups.
	maxQueuedLookups = 4096
)

// NotifyDeviceChanged wakes the worker of a device that may have become reachable, or has a new command. If it has no
// worker, one is started once the device is known to have open commands. It never blocks.
func (o *Outbox) NotifyDeviceChanged(device string) {
	if !o.Store.HasCalls() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if worker := o.workers[device]; worker != nil {
		workerpool.SendSignal(worker.wakeUp)
		return
	}
	select {
	case o.changedDevices <- device:
	default:
		o.NotifyAllDevicesChanged()
	}
}

// NotifyAllDevicesChanged is NotifyDeviceChanged for all devices.
func (o *Outbox) NotifyAllDevicesChanged() { workerpool.SendSignal(o.rescanRequested) }

func (o *Outbox) runLookupLoop() {
	for {
		select {
		case device := <-o.changedDevices:
			o.retryUntilClosed(func() error {
				hasOpen, err := o.Store.HasQueue(o.ctx, device)
				if hasOpen {
					o.wakeWorker(device)
				}
				return err
			})
		case <-o.ctx.Done():
			return
		}
	}
}

// wakeWorker starts or wakes the worker of a device that has open commands.
func (o *Outbox) wakeWorker(device string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if worker := o.workers[device]; worker != nil {
		workerpool.SendSignal(worker.wakeUp)
	} else if o.ctx.Err() == nil {
		worker = newDeviceWorker(o, device)
		o.workers[device] = worker
		o.goroutines.Go(worker.run)
	}
}

func (o *Outbox) runRescanLoop() {
	for o.waitForSignal(o.rescanRequested) {
		o.retryUntilClosed(o.wakeQueuedDevices)
	}
}

// wakeQueuedDevices calls wakeWorker for each reachable device that has open commands, other than deferred ones.
func (o *Outbox) wakeQueuedDevices() error {
	return o.Store.EachDueDevice(o.ctx, time.Time{}, time.Now(), o.wakeIfReachable)
}

func (o *Outbox) wakeIfReachable(device string) {
	if o.findLink(device) != nil {
		o.wakeWorker(device)
	}
}

// waitForSignal reports false if the outbox is closed first.
func (o *Outbox) waitForSignal(signals <-chan struct{}) bool {
	select {
	case <-signals:
		return true
	case <-o.ctx.Done():
		return false
	}
}
