package transport

import (
	"strings"
	"sync/atomic"

	"github.com/twoway/twoway/internal/base/workerpool"
)

const (
	verifierWorkerCount = 2
	// A job is dropped if this many jobs of any kind are queued. Presence events have the higher bound because a
	// broker replays the retained presence of every device at once.
	maxQueuedDiagnostics    = 4096
	maxQueuedPresenceEvents = 500_000
)

// A deviceVerifier checks in the database that a device exists, so that a reader goroutine does not wait for the
// query. On an external broker, any client can publish on the topics of an id that is not a device.
type deviceVerifier struct {
	workers     *workerpool.Pool
	queuedCount atomic.Int64
}

// runIfDeviceExists runs job if id is a device: immediately if that is known without I/O, and otherwise on a worker.
// It drops job if maxQueued jobs are queued already, or if the query fails.
func (m *Multiplexer) runIfDeviceExists(id string, maxQueued int64, job func()) {
	device, isVerified, _ := m.findInMemory(id)
	if isVerified {
		if device != nil {
			job()
		}
		return
	}
	queuedCount := m.verifier.queuedCount.Add(1)
	if queuedCount > maxQueued {
		m.verifier.queuedCount.Add(-1)
		return
	}
	m.verifier.workers.Add(func() {
		defer m.verifier.queuedCount.Add(-1)
		if _, err := m.ResolveDevice(id); err == nil {
			job()
		}
	})
}

// NotifyUnverifiedPresence is NotifyPresenceChanged for an id that may not be a device. It does no I/O. Calls are
// notified immediately, and the presence event is published once the device is known to exist.
func (m *Multiplexer) NotifyUnverifiedPresence(id string) {
	id = strings.Clone(id) // the job must not retain a packet buffer
	m.runIfDeviceExists(id, maxQueuedPresenceEvents, func() {
		m.publishPresenceEvent(id)
		m.RecordSharedPresence(id)
	})
	m.handler.NotifyDeviceChanged(id)
}
