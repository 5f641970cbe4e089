package rpc

import (
	"slices"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
)

// A fakeTransport is a Directory, a LinkResolver and a Link that records the commands that it is sent.
type fakeTransport struct {
	mu         sync.Mutex
	devices    map[string]Device
	linkErrors map[string]error
	generateID func(*Request) (string, error) // the transaction id if nil
	onSend     func(Command) error            // may reject a command before it is recorded
	dispatched []Command
	since      time.Time
}

func newFakeTransport() *fakeTransport {
	return &fakeTransport{
		devices: map[string]Device{
			"lamp": {ID: "lamp"},
			"pump": {ID: "pump"},
			"fan":  {ID: "fan"},
			"plug": {ID: "plug", Pause: plugPause},
		},
		linkErrors: map[string]error{},
	}
}

func (f *fakeTransport) update(change func(*fakeTransport)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(f)
}

func (f *fakeTransport) commands() []Command {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.dispatched)
}

func (f *fakeTransport) LookupDevice(id string) (Device, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	device, ok := f.devices[id]
	if !ok {
		return Device{}, apierror.Errorf(apierror.UnknownDevice, "no device is called %s", id)
	}
	return device, nil
}

func (f *fakeTransport) Link(device Device) (Link, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.linkErrors[device.ID]; err != nil {
		return nil, err
	}
	return f, nil
}

func (f *fakeTransport) NewCorrelationID(request *Request) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.generateID != nil:
		return f.generateID(request)
	case f.devices[request.Device].Pause > 0:
		return "", nil
	}
	return request.ID, nil
}

func (f *fakeTransport) Send(command Command) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.onSend != nil {
		if err := f.onSend(command); err != nil {
			return err
		}
	}
	f.dispatched = append(f.dispatched, command)
	return nil
}

func (f *fakeTransport) Since() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.since
}
