package checker

import (
	"fmt"
	"slices"
)

// checkEventCoverage requires that the end of each accepted stored call reaches each sink.
func checkEventCoverage(x *index, report reportFunc) {
	type delivery struct {
		sink          Sink
		transactionID string
	}
	states := map[delivery][]string{}
	for _, event := range x.Events {
		key := delivery{event.Sink, event.TransactionID}
		states[key] = append(states[key], event.State)
	}
	for _, c := range x.traces {
		record := c.findFinalRead()
		if !record.hasFinalState() || !slices.ContainsFunc(c.calls, Request.isSuccess) {
			continue
		}
		for _, sink := range []Sink{Webhook, Stream} {
			// A keyed call's record may be read from memory although its node could not store the result.
			received := states[delivery{sink, record.TransactionID}]
			if len(received) == 0 || (c.Persistent && !slices.Contains(received, record.State)) {
				report(fmt.Sprintf("%s is %s, but the %s got %v", c.Name, record.State, sink, received), c.Name)
			}
		}
	}
}

// CountMissingEvents returns the number of violations of checkEventCoverage, which later events may reduce.
func CountMissingEvents(history *History) (count int) {
	checkEventCoverage(newIndex(history), func(string, ...string) { count++ })
	return count
}

// checkEventIDs requires that an id stands for one event, and that a resumed stream repeats none.
func checkEventIDs(x *index, report reportFunc) {
	eventsByID := map[Event]Event{}
	for _, event := range x.Events {
		id := Event{Sink: event.Sink, ID: event.ID}
		if earlier, isRepeat := eventsByID[id]; isRepeat && (event != earlier || event.Sink == Stream) {
			report(fmt.Sprintf("%+v followed %+v", event, earlier))
		}
		eventsByID[id] = event
	}
}

// checkInvocations requires that a device's call reaches the handler at most once and under that device's id, and that
// a result belongs to the call that it is published for.
func checkInvocations(x *index, report reportFunc) {
	isPosted := map[string]bool{} // by name
	for _, step := range x.Invocations {
		switch {
		case step.IsResult && step.Observed != step.Name:
			report(fmt.Sprintf("%s of %s got the result of %q", step.Name, step.Device, step.Observed))
		case step.IsResult:
		case isPosted[step.Name]:
			report(step.Name + " reached the handler twice")
		case step.Observed != step.Device:
			report(fmt.Sprintf("%s of %s reached the handler as a call of %q", step.Name, step.Device, step.Observed))
		default:
			isPosted[step.Name] = true
		}
	}
}
