package registry

import (
	"cmp"
	"maps"
	"slices"
)

// maxRareLabelCount is the number of devices up to which a label of a scope is assumed to be rarer than any that a
// query names, whose counts are not known.
const maxRareLabelCount = 10_000

// prepareQuery returns query as a DeviceStore takes it. canMatch is false if it selects no device.
func (d *Devices) prepareQuery(query DeviceQuery) (prepared DeviceQuery, canMatch bool) {
	if !query.canMatch() {
		return query, false
	}
	return d.labels.narrowQuery(query.normalize())
}

// narrowQuery adds query.ScopeLabels to query.Labels, as far as the database checks them, and selects query.FirstLabel.
func (x *labelIndex) narrowQuery(query DeviceQuery) (narrowed DeviceQuery, canMatch bool) {
	if query.ScopeLabels == nil || query.Name != "" { // the index of names is more selective
		return query, true
	}
	for name, value := range query.Labels {
		if required, ok := query.ScopeLabels[name]; ok && required != value {
			return query, false
		}
		query.FirstLabel = name
	}
	labels := map[string]string{}
	maps.Copy(labels, query.Labels)
	counts := x.countMembers(query.ScopeLabels)
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
	for index, name := range names {
		if len(labels) >= MaxIndexedLabels {
			break
		}
		labels[name] = query.ScopeLabels[name]
		if index == 0 && (len(query.Labels) == 0 || counts[name] <= maxRareLabelCount) {
			query.FirstLabel = name
		}
	}
	query.Labels = labels
	return query, true
}

// countMembers returns the number of devices that have each of labels, by name.
func (x *labelIndex) countMembers(labels map[string]string) map[string]int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	counts := make(map[string]int, len(labels))
	for name, value := range labels {
		counts[name] = 0
		if set := x.sets[label{name, value}]; set != nil {
			counts[name] = len(set.members)
		}
	}
	return counts
}
