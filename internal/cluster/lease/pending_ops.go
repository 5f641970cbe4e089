package lease

import "github.com/twoway/twoway/internal/base/apierror"

// maxDevicesPerSync bounds how long one run of the script blocks Redis.
const maxDevicesPerSync = 1000

// pendingOps are the operations that wait for the next sync.
type pendingOps struct {
	devices     map[string]*deviceOp // nil between terms
	deviceOrder []string
	rates       map[string]*rateOp // by API key name
}

// A future is completed by the sync that carries its operation.
type future struct {
	done chan struct{}
	err  *apierror.Error
}

func (f *future) complete(err *apierror.Error) {
	f.err = err
	close(f.done)
}

// newFutureLocked triggers a sync. Between terms it returns a future that has already failed.
func (l *Lease) newFutureLocked() future {
	f := future{done: make(chan struct{})}
	if l.pending.devices == nil {
		f.complete(l.View().err)
	}
	l.triggerSync()
	return f
}

func (l *Lease) resetPendingOps() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending = pendingOps{devices: map[string]*deviceOp{}, rates: map[string]*rateOp{}}
}

func (l *Lease) hasPendingDeviceOps() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.pending.deviceOrder) > 0
}

func (l *Lease) takePendingOps() (devices map[string]*deviceOp, rates map[string]*rateOp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	pending := &l.pending
	devices = map[string]*deviceOp{}
	for _, device := range pending.deviceOrder[:min(len(pending.deviceOrder), maxDevicesPerSync)] {
		devices[device] = pending.devices[device]
		delete(pending.devices, device)
	}
	pending.deviceOrder = pending.deviceOrder[len(devices):]
	if len(pending.deviceOrder) > 0 {
		l.triggerSync()
	}
	rates = pending.rates
	pending.rates = map[string]*rateOp{}
	return devices, rates
}

func (l *Lease) completeOps(request *syncRequest, response *syncResponse) {
	for device, op := range request.Devices {
		op.placement = response.Devices[device]
		l.holder.OnPlacement(device, op.placement)
		op.complete(nil)
	}
	for keyName, op := range request.Rates {
		op.grant = response.Rates[keyName]
		op.complete(nil)
	}
}

// failPendingOps completes all queued operations with err. The next term registers the node's state again.
func (l *Lease) failPendingOps(err *apierror.Error) {
	l.mu.Lock()
	pending := l.pending
	l.pending = pendingOps{}
	l.mu.Unlock()
	failOps(pending.devices, pending.rates, err)
}

func failOps(devices map[string]*deviceOp, rates map[string]*rateOp, err *apierror.Error) {
	for _, op := range devices {
		op.complete(err)
	}
	for _, op := range rates {
		op.complete(err)
	}
}
