package record

// OnUnstoredFinal is OnFinal for the calls that are not stored, and therefore not in the event log.
func (t *Tracker) OnUnstoredFinal(listener func(*Record)) {
	t.unstoredListeners = append(t.unstoredListeners, listener)
	t.OnFinal(func(r *Record) {
		if !r.IsStored() && !r.isJournaled {
			listener(r)
		}
	})
}

// NotifyUnstored reports that the result r of a call with an idempotency key has not been stored after all.
func (t *Tracker) NotifyUnstored(r *Record) {
	if !r.isJournaled {
		return // Submit has not run the call
	}
	for _, listener := range t.unstoredListeners {
		listener(r)
	}
}
