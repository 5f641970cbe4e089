package record

import "time"

// QueueOptions determine when a persistent command enters its device's queue, and which command it replaces there.
type QueueOptions struct {
	NotBefore  time.Time
	ReplaceKey string
}

// NotBefore returns the earliest time at which the command may be sent, or the zero time.
func (o *DeliveryOptions) NotBefore() time.Time {
	if o.Queue == nil {
		return time.Time{}
	}
	return o.Queue.NotBefore
}

// ReplaceKey returns QueueOptions.ReplaceKey, or "".
func (o *DeliveryOptions) ReplaceKey() string {
	if o.Queue == nil {
		return ""
	}
	return o.Queue.ReplaceKey
}

// SetQueueOptions sets o.Queue, which is nil if both arguments are zero.
func (o *DeliveryOptions) SetQueueOptions(notBefore time.Time, replaceKey string) {
	o.Queue = nil
	if !notBefore.IsZero() || replaceKey != "" {
		o.Queue = &QueueOptions{NotBefore: notBefore, ReplaceKey: replaceKey}
	}
}

// GetStartTime returns the later of acceptedAt and NotBefore. A command's timeout counts from it, and its device's
// queue is ordered by it.
func (o *DeliveryOptions) GetStartTime(acceptedAt time.Time) time.Time {
	if o.NotBefore().After(acceptedAt) {
		return o.NotBefore()
	}
	return acceptedAt
}
