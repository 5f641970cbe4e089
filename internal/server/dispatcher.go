package server

import (
	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/rpc"
)

// transportDispatcher implements rpc.TransportHandler for the components that wait for devices.
type transportDispatcher struct {
	service *rpc.Service
	outbox  *outbox.Outbox
	jobs    *jobs.Service
}

func (d transportDispatcher) HandleReply(device, correlationID string, reply rpc.Reply) bool {
	return d.service.HandleReply(device, correlationID, reply)
}

func (d transportDispatcher) NotifyDeviceChanged(device string) {
	d.service.NotifyDeviceChanged(device)
	d.outbox.NotifyDeviceChanged(device)
	d.jobs.NotifyDeviceChanged(device)
}

func (d transportDispatcher) NotifyAllDevicesChanged() {
	d.service.NotifyAllDevicesChanged()
	d.outbox.NotifyAllDevicesChanged()
	d.jobs.NotifyAllDevicesChanged()
}
