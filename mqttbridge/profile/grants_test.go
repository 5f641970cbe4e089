package profile_test

import (
	"strings"
	"testing"

	"github.com/twoway/twoway/mqttbridge/profile"
)

func TestExpectedRefusalsOmitMistypedTopics(t *testing.T) {
	tasmota := profile.BuiltIn().Get("tasmota")
	for topic, expected := range map[string]bool{
		"cmnd/tasmotas/#": true, "cmnd/DVES_5A3F10_fb/#": true, "cmnd/plug/POWER": true,
		"tasmota/discovery/A4CF125A3F10/config": true,
		"cmnd/plgu/#":                           false, "cmnd/other/POWER": false, "stat/plgu/RESULT": false,
	} {
		if actual := tasmota.IsExpectedRefusal("plug", topic); actual != expected {
			t.Errorf("IsExpectedRefusal(%q) = %v, expected %v", topic, actual, expected)
		}
	}
}

func TestUnsafeGrantsAndNestingAreRejected(t *testing.T) {
	for expected, change := range map[string]func(*profile.Spec){
		`grants.publish: "#" may not start`:      func(s *profile.Spec) { s.Grants.Publish = []string{"#"} },
		`grants.subscribe: "a/{device}" may not`: func(s *profile.Spec) { s.Grants.Subscribe = []string{"a/{device}"} },
		`grants.subscribe: "": a topic may not`:  func(s *profile.Spec) { s.Grants.Subscribe = []string{""} },
		"must start with {device}":               func(s *profile.Spec) { s.Request.Topic = "a/{device}/in" },
		"must be literal":                        func(s *profile.Spec) { s.Request.Topic = "{device}/{method}/in" },
	} {
		spec := &profile.Spec{Nestable: true}
		spec.Request.Topic = "{device}/in"
		spec.Request.Text = "{params}"
		spec.Reply.Topic = []string{"{device}/out"}
		change(spec)
		if _, err := profile.Compile("custom", spec); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}
