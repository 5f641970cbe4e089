package checker

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// FormatTimeline returns one line for each command and event in order of time. With commandNames, the lines are
// limited to those commands, and to the changes and faults that concern them.
func FormatTimeline(history *History, commandNames ...string) string {
	x := newIndex(history)
	traces := x.traces
	if len(commandNames) > 0 {
		traces = slices.DeleteFunc(traces, func(c *trace) bool { return !slices.Contains(commandNames, c.Name) })
	}
	timesByLine := map[string]Time{}
	var first, last = never, Time(0)
	for _, c := range traces {
		timesByLine[formatEvent(c.Command)] = 0
		for _, request := range c.requests {
			timesByLine[formatEvent(request)] = request.Start
			first = min(first, request.Start)
			if request.Kind != FinalRead {
				last = max(last, request.End)
			}
		}
		for _, receipt := range c.receipts {
			last = max(last, receipt.At)
		}
	}
	isSelected := func(command string) bool { return len(commandNames) == 0 || slices.Contains(commandNames, command) }
	for _, receipt := range x.Receipts {
		if isSelected(receipt.Command) {
			timesByLine[formatEvent(receipt)] = receipt.At
		}
	}
	for _, message := range x.Messages {
		isNearby := first <= message.At && message.At <= last
		if isSelected(message.Command) && (message.Command != "" || len(commandNames) == 0 || isNearby) {
			timesByLine[formatEvent(message)] = message.At
		}
	}
	for _, c := range traces {
		for _, change := range x.findChanges(c) {
			if change.Start <= last && (change.End >= first || change.Kind == RevokeKey) {
				timesByLine[formatEvent(change)] = change.Start
			}
		}
	}
	for _, fault := range x.Faults {
		if len(commandNames) == 0 || (fault.Start <= last && first <= max(fault.End, fault.UnavailableAt)) {
			timesByLine[formatEvent(fault)] = fault.Start
		}
	}
	for _, delay := range x.Delays {
		if delay.Start <= last && first <= delay.End {
			timesByLine[formatEvent(delay)] = delay.Start
		}
	}
	return strings.Join(slices.SortedFunc(maps.Keys(timesByLine), func(a, b string) int {
		return cmp.Or(cmp.Compare(timesByLine[a], timesByLine[b]), cmp.Compare(a, b))
	}), "\n")
}

// formatEvent returns the type name and the non-zero fields of a struct.
func formatEvent(event any) string {
	value := reflect.ValueOf(event)
	line := fmt.Sprintf("%-7s", value.Type().Name())
	for field, fieldValue := range value.Fields() {
		content := fieldValue.Interface()
		if t, isTime := content.(Time); isTime {
			content = formatTime(t)
		}
		if !fieldValue.IsZero() {
			line += fmt.Sprintf(" %s=%v", field.Name, content)
		}
	}
	return line
}
