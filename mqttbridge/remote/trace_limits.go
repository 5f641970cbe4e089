package remote

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/mqttbridge/profile"
	"github.com/twoway/twoway/rpc"
)

// maxTraceLimits bounds the devices in traceLimits. An evicted device is like one that has had no traced command.
const maxTraceLimits = 200_000

// traceLimits learns how large a traced command each device receives.
//
// A broker discards a message that exceeds its subscriber's Maximum Packet Size, and reveals neither that size nor the
// loss. So a traced command that is larger than any that the device has answered is a trial. After a trial without a
// reply, only commands up to the confirmed size carry their trace context.
type traceLimits struct {
	byDevice *otter.Cache[string, traceLimit]
	isUsed   atomic.Bool // spares replies the lookup until the first trial
}

type traceLimit struct {
	confirmedBytes int
	trial          traceTrial // zero if none is open
}

type traceTrial struct {
	correlationID string
	packetBytes   int // 0 if a reply would confirm nothing
	deadline      time.Time
}

func newTraceLimits() *traceLimits {
	return &traceLimits{byDevice: otter.Must(&otter.Options[string, traceLimit]{MaximumSize: maxTraceLimits})}
}

func (l *traceLimits) updateLimit(device string, update func(*traceLimit)) {
	l.byDevice.Compute(strings.Clone(device), func(limit traceLimit, _ bool) (traceLimit, otter.ComputeOp) {
		update(&limit)
		return limit, otter.WriteOp
	})
}

// admitCommand reports whether command may carry its trace context, with which it has packetBytes. It replaces
// command.Reporter if the command is a trial.
func (l *traceLimits) admitCommand(command *rpc.Command, packetBytes int) (isTraced bool) {
	limit, _ := l.byDevice.GetIfPresent(command.Device)
	switch {
	case packetBytes <= limit.confirmedBytes:
		return true
	case !limit.trial.deadline.IsZero() && time.Now().After(limit.trial.deadline):
		if limit.trial.correlationID == command.CorrelationID { // a retry, or a profile without ids
			l.updateLimit(command.Device, func(limit *traceLimit) { limit.trial.packetBytes = 0 })
		}
		return false
	case !command.OneWay:
		trial := traceTrial{command.CorrelationID, packetBytes, command.Deadline}
		command.Reporter = &trialReporter{command.Reporter, l, command.Device, trial}
	}
	return true
}

// handleReply confirms the size of the trial that m, a reply or progress message of device, belongs to. It may be late.
func (l *traceLimits) handleReply(device string, key deviceKey, m *profile.Message) {
	if !l.isUsed.Load() {
		return
	}
	limit, _ := l.byDevice.GetIfPresent(device)
	trial := limit.trial
	if trial.packetBytes == 0 {
		return
	}
	if id, err := key.profile.ParseID(key.name, m); err == nil && id == trial.correlationID {
		l.endTrial(device, trial, trial.packetBytes)
	}
}

func (l *traceLimits) endTrial(device string, trial traceTrial, confirmedBytes int) {
	l.updateLimit(device, func(limit *traceLimit) {
		if limit.trial == trial {
			*limit = traceLimit{confirmedBytes: max(limit.confirmedBytes, confirmedBytes)}
		}
	})
}

// A trialReporter opens its trial only if the command is written, and the device has no other.
type trialReporter struct {
	rpc.DeliveryReporter
	limits *traceLimits
	device string
	trial  traceTrial
}

func (r *trialReporter) TryBeginWrite() bool {
	mayWrite := r.DeliveryReporter.TryBeginWrite()
	if mayWrite {
		r.limits.isUsed.Store(true)
		r.limits.updateLimit(r.device, func(limit *traceLimit) {
			if limit.trial.deadline.IsZero() {
				limit.trial = r.trial
			}
		})
	}
	return mayWrite
}

func (r *trialReporter) Reject(err *apierror.Error) {
	r.limits.endTrial(r.device, r.trial, 0)
	r.DeliveryReporter.Reject(err)
}
