package rpc

import (
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
)

const (
	// maxOverdraftBytes is how far replies may exceed Limits.Bytes, since they arrive after their calls were admitted.
	maxOverdraftBytes = 64 << 20
	// maxResponseOverdraftBytes keeps the API readable at the lowest Limits.Bytes.
	maxResponseOverdraftBytes = 8 << 20
	// maxSmallReplyBytes is the size up to which a reply costs less than its call, and so is never discarded.
	maxSmallReplyBytes = 4 << 10
)

// Memory accounts for Limits.Bytes. An owner is the name of an API key, or the result of FormatDeviceOwner.
type Memory struct {
	budget  *limit.SharedBudget
	waiting *limit.SharedBudget // only reported in errors
}

// FormatDeviceOwner returns the owner of a device's bytes. No key's name contains a slash.
func FormatDeviceOwner(deviceID string) string { return "device/" + deviceID }

// Reserve counts n bytes against owner's share, or returns an error. Service.Start reserves the bytes of its request.
func (m *Memory) Reserve(owner string, n int) *apierror.Error {
	isReserved := m.budget.TryAcquire(owner, n) || m.budget.TryAcquireMinimum(owner, n)
	if isReserved {
		return nil
	}
	return m.newBusyError(owner, n)
}

// ReserveResponse is Reserve for the response to a read, which may overdraw the budget by maxResponseOverdraftBytes.
func (m *Memory) ReserveResponse(owner string, n int) *apierror.Error {
	if m.budget.TryOverdraw(owner, n, maxResponseOverdraftBytes) {
		return nil
	}
	return m.newBusyError(owner, n)
}

// ReserveOverdraft is Reserve for bytes that devices send, which may overdraw the budget by maxOverdraftBytes.
func (m *Memory) ReserveOverdraft(owner string, n int) *apierror.Error {
	if m.budget.TryOverdraw(owner, n, maxOverdraftBytes) {
		return nil
	}
	return m.newBusyError(owner, n)
}

// ReserveReply is ReserveOverdraft for the reply to a call. It returns the error with which the reply is discarded.
func (m *Memory) ReserveReply(owner string, n int) *apierror.Error {
	if n <= maxSmallReplyBytes {
		m.ForceReserve(owner, n)
		return nil
	}
	if m.budget.TryOverdraw(owner, n, maxOverdraftBytes) {
		return nil
	}
	return apierror.Errorf(apierror.BadReply,
		"the device ran the command, but its reply of %d bytes was discarded, because key %q has %d bytes of unread "+
			"responses and open calls (limits.bytes); read responses sooner, or raise the limit",
		n, owner, m.budget.UsedBy(owner))
}

// ForceReserve counts n bytes that cannot be rejected.
func (m *Memory) ForceReserve(owner string, n int) { m.budget.ForceAcquire(owner, n) }

// Release undoes a reservation.
func (m *Memory) Release(owner string, n int) { m.budget.Release(owner, n) }

// Size returns Limits.Bytes.
func (m *Memory) Size() int { return m.budget.Size() }

func (m *Memory) newBusyError(owner string, n int) *apierror.Error {
	usage := limit.Usage{Limit: m.budget.Size(), InFlight: m.budget.Used(), Waiting: m.waiting.Used()}
	return apierror.Errorf(apierror.GatewayBusy,
		"%d more bytes would exceed limits.bytes (%d), or the share of it for %q, which holds %d; "+
			"retry shortly, or raise the limit", n, usage.Limit, owner, m.budget.UsedBy(owner)).WithUsage(usage)
}
