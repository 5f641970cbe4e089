package transport

import (
	"cmp"
	"slices"
)

// MergeDiagnoses combines several nodes' diagnoses of one device. Of two with the same priority, the first is used.
func MergeDiagnoses(all ...Diagnosis) Diagnosis {
	if len(all) == 0 {
		return Diagnosis{}
	}
	merged := slices.MaxFunc(all, func(a, b Diagnosis) int {
		return cmp.Or(cmp.Compare(a.mergePriority(), b.mergePriority()), a.ConnectedSince.Compare(b.ConnectedSince),
			a.LastDisconnect.At.Compare(b.LastDisconnect.At))
	})
	var events eventLists
	for i := range all {
		d := &all[i]
		if d.LastDisconnect.At.After(merged.LastDisconnect.At) {
			merged.LastDisconnect = d.LastDisconnect
		}
		for kind, list := range d.getEventLists() {
			events[kind] = append(events[kind], *list...)
		}
	}
	for kind, list := range merged.getEventLists() {
		*list = mergeEvents(events[kind])
	}
	return merged
}

// mergePriority is higher for a node with more direct knowledge of the device's connection.
func (d *Diagnosis) mergePriority() int {
	switch connected := d.Protocol != ""; {
	case connected && d.Online:
		return 3
	case d.Online && !d.ConnectedSince.IsZero(): // from a presence topic on an external broker
		return 2
	case connected:
		return 1
	}
	return 0
}

func mergeEvents(events []DiagnosticEvent) (merged []DiagnosticEvent) {
	slices.SortStableFunc(events, func(a, b DiagnosticEvent) int { return a.At.Compare(b.At) })
	for _, event := range events {
		merged = appendEvent(merged, event)
	}
	return merged
}
