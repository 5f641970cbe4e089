package events

import "slices"

// Filter selects the events that a node's streams need.
type Filter struct {
	All       bool     // every device's calls and presence
	Devices   []string // the calls, presence and packets of these devices
	HasStates bool     // also the changes to their open calls
}

// Matches reports whether event passes the filter.
func (f *Filter) Matches(event *Event) bool {
	if event.IsStateChange() && !f.HasStates {
		return false
	}
	return (f.All && event.Packet == nil) || slices.Contains(f.Devices, event.Device)
}

// CombinedFilter returns the union of the open streams' filters.
func (b *Broadcaster) CombinedFilter() (filter Filter) {
	for _, s := range *b.streams.Load() {
		filter.HasStates = filter.HasStates || s.hasStates
		if s.device == "" {
			filter.All = true
		} else {
			filter.Devices = append(filter.Devices, s.device)
		}
	}
	return filter
}

// OnFilterChange sets the listener, and must precede any other use of b.
// The listener is called before OpenStream returns, and after a stream has ended.
func (b *Broadcaster) OnFilterChange(listener func()) { b.onFilterChange = listener }
