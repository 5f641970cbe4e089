package broker

import (
	"time"

	"github.com/twoway/twoway/internal/registry"
)

// A loginDeadline closes a connection when its token expires, or the grace period of a replaced token ends.
type loginDeadline struct {
	endsAt time.Time
	timer  *time.Timer
}

// enforceToken closes d when its token is no longer valid for current. Call it under no lock.
func (d *deviceClient) enforceToken(current *registry.Device) {
	endsAt, isValid := current.CheckToken(d.TokenHash)
	if !isValid {
		d.close(errDeviceChanged)
		return
	}
	d.scheduleClose(endsAt, errDeviceChanged)
}

// scheduleClose closes d with reason at endsAt, unless that is zero. It never postpones an earlier deadline, so
// concurrent calls may come in any order.
func (d *deviceClient) scheduleClose(endsAt time.Time, reason *ReasonError) {
	if endsAt.IsZero() {
		return
	}
	t := d.broker.devices
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.isClosed.Load() || (d.deadline != nil && !endsAt.Before(d.deadline.endsAt)) {
		return
	}
	d.stopDeadlineLocked()
	d.deadline = &loginDeadline{endsAt, time.AfterFunc(time.Until(endsAt), func() { d.close(reason) })}
}

func (d *deviceClient) stopDeadlineLocked() {
	if d.deadline != nil {
		d.deadline.timer.Stop()
	}
}
