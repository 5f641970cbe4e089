package lease

import (
	"encoding/json/v2"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/bus"
)

// Owner is the node that runs a device's calls. Epoch distinguishes successive assignments to the same node.
type Owner struct {
	Claim
	Epoch string `json:"epoch"`
}

// Presence is the state of a device's connection, as reported by the node that had it last.
type Presence struct {
	Claim
	Since         int64  `json:"since,omitzero"`          // cluster time; set if the connection accepts commands
	IDKind        string `json:"id_kind,omitzero"`        // the kind of correlation id that those commands carry
	OfflineReason string `json:"offline_reason,omitzero"` // set if Since is not
	// IsUnsubscribed is set with OfflineReason if the device is connected, but not subscribed to its commands.
	IsUnsubscribed bool `json:"unsubscribed,omitzero"`
}

// Placement is a device's state in Redis.
type Placement struct {
	Owner    Owner    `json:"owner"`
	Presence Presence `json:"presence"`
	// PreviousNode is another node that had a link to the device when this node's DeviceUpdate.Presence arrived.
	PreviousNode string `json:"previous_node"`
}

// DeviceUpdate changes a device's Placement. The zero value only reads it.
type DeviceUpdate struct {
	Presence *Presence `json:"presence,omitzero"`
	Release  bool      `json:"release,omitzero"` // this node gives up its ownership
	Retain   bool      `json:"retain,omitzero"`  // this node keeps its ownership from the previous term
	Assign   bool      `json:"assign,omitzero"`  // assign an owner if there is none
}

type deviceOp struct {
	DeviceUpdate
	future    `json:"-"`
	placement Placement
}

// UpdateDevice queues update for the next sync, merged with any queued update of device. wait returns the result.
func (l *Lease) UpdateDevice(device string, update DeviceUpdate) (wait func() (Placement, *apierror.Error)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	op := l.pending.devices[device]
	if op == nil {
		op = &deviceOp{future: l.newFutureLocked()}
		if op.err == nil {
			l.pending.devices[device] = op
			l.pending.deviceOrder = append(l.pending.deviceOrder, device)
		}
	}
	if update.Presence != nil {
		op.Presence = update.Presence
	}
	op.Release = op.Release || update.Release
	op.Assign = (op.Assign && !update.Release) || update.Assign
	op.Retain = (op.Retain && !update.Release) || update.Retain
	return func() (Placement, *apierror.Error) {
		<-op.done
		return op.placement, op.err
	}
}

// IsReleasePending reports whether a release of device is queued, which the last response from Redis does not reflect.
func (l *Lease) IsReleasePending(device string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	op := l.pending.devices[device]
	return op != nil && op.Release
}

// ReadPresence returns the Presence of each of devices.
func (l *Lease) ReadPresence(devices []string) ([]Presence, *apierror.Error) {
	if err := l.View().Err(); err != nil || len(devices) == 0 {
		return nil, err
	}
	client, err := l.Redis.Client()
	if err != nil {
		return nil, newUnavailableError(err)
	}
	ctx, cancel := bus.NewRequestContext()
	defer cancel()
	values, err := client.Do(ctx, client.B().Hmget().Key(l.Redis.Key(presenceKey)).Field(devices...).Build()).ToArray()
	if err != nil {
		return nil, newUnavailableError(err)
	}
	presences := make([]Presence, len(values))
	for i := range values {
		if encoded, err := values[i].AsBytes(); err == nil {
			_ = json.Unmarshal(encoded, &presences[i]) // sync.lua encoded it
		}
	}
	return presences, nil
}
