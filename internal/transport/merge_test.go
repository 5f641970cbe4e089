package transport

import (
	"fmt"
	"testing"
	"time"
)

func unixTime(second int) time.Time { return time.Unix(int64(second), 0) }

func TestMergeDiagnosesPrefersTheNodeWithTheConnection(t *testing.T) {
	ranked := []Diagnosis{
		{Detail: "never connected"},
		{Detail: "left early", LastDisconnect: Disconnect{At: unixTime(1)}},
		{Detail: "left late", LastDisconnect: Disconnect{At: unixTime(9)}},
		{Detail: "not subscribed", Protocol: "MQTT 5", ConnectedSince: unixTime(8)},
		{Online: true, Address: "older", Protocol: "MQTT 5", ConnectedSince: unixTime(2)},
		{Online: true, Address: "newer", Protocol: "MQTT 5", ConnectedSince: unixTime(3)},
	}
	for i, expected := range ranked {
		for _, other := range ranked[:i] {
			for _, actual := range []Diagnosis{MergeDiagnoses(expected, other), MergeDiagnoses(other, expected)} {
				if actual.Detail != expected.Detail || actual.Address != expected.Address ||
					actual.LastDisconnect.At.Before(other.LastDisconnect.At) {
					t.Errorf("%+v and %+v gave %+v", expected, other, actual)
				}
			}
		}
	}
}

func TestMergeDiagnosesKeepsTheNewestEventsAndSumsDuplicates(t *testing.T) {
	var nodes [2]Diagnosis
	for i := range 12 {
		nodes[i%2].UnmatchedReplies = append(nodes[i%2].UnmatchedReplies,
			DiagnosticEvent{At: unixTime(i), Topic: fmt.Sprint(min(i, 10)), Count: 1})
	}
	actual := MergeDiagnoses(nodes[:]...).UnmatchedReplies
	if last := actual[len(actual)-1]; len(actual) != maxEventsPerKind || actual[0].Topic != "3" || last.Count != 2 ||
		!last.At.Equal(unixTime(11)) {
		t.Errorf("got %+v", actual)
	}
}
