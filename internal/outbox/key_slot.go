package outbox

import (
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
)

// A keySlot is one of the maxInFlight slots of an API key, either held or requested.
type keySlot struct {
	limit.Permit
	keyName string
}

// tryTakeKeySlot returns the slot for an attempt of r, which is nil if its key needs none. If the slot is not granted
// yet, the worker keeps its position in the key's queue, and is woken when it is. It does not retain r meanwhile.
func (w *deviceWorker) tryTakeKeySlot(r *record.Record) (slot limit.Permit, isGranted bool) {
	key, authorization := w.Authorize(r.Key, r.KeyID)
	if key.MaxInFlight == 0 || authorization.Err() != nil {
		return nil, true
	}
	if w.keySlot == nil || w.keySlot.keyName != key.Name {
		w.releaseKeySlot()
		w.keySlot = &keySlot{w.Service.AcquireKeySlot(key, func() { workerpool.SendSignal(w.wakeUp) }), key.Name}
	}
	if !w.keySlot.Held() {
		return nil, false
	}
	slot = w.keySlot.Permit
	w.keySlot = nil
	return slot, true
}

func (w *deviceWorker) releaseKeySlot() {
	if w.keySlot != nil {
		w.keySlot.Release()
		w.keySlot = nil
	}
}
