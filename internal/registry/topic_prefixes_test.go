package registry_test

import (
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/registry"
)

func newTopicChange(id, topic string) change {
	return change{ID: id, Profile: new("bare"), Topic: &topic}
}

func (f *fixture) assertTopicOwners(owners map[string]string) {
	f.t.Helper()
	for topic, expected := range owners {
		if actual := f.devices.FindTopicOwner(topic); actual != expected {
			f.t.Errorf("%s belongs to %q, expected %q", topic, actual, expected)
		}
	}
}

func TestOverlappingTopicsAreRejectedInEitherOrder(t *testing.T) {
	for name, pair := range map[string][2]change{
		"the same topic":            {newTopicChange("a", "home/hall"), newTopicChange("b", "home/hall")},
		"one below the other":       {newTopicChange("a", "home"), newTopicChange("b", "home/hall/lamp")},
		"a topic equal to an id":    {newTopicChange("a", "b"), {ID: "b", Profile: new("bare")}},
		"across profiles":           {newTopicChange("a", "stat"), {ID: "b", Profile: new("split")}},
		"another default prefix":    {{ID: "a"}, {ID: "b", Topic: new("a")}},
		"inside a default prefix":   {{ID: "a"}, newTopicChange("b", "devices/a/rpc")},
		"default and custom prefix": {newTopicChange("a", "elsewhere"), newTopicChange("b", "devices/a")},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for i := range pair {
				first, second := pair[i], pair[1-i]
				f.assertRejected("topic", first, second)
				f.save(first)
				f.checkBeforeAndAfterRestart(func() { f.assertRejected("topic", second) })
				f.must(f.devices.Delete(t.Context(), first.ID))
			}
		})
	}
}

func TestDefaultTopicRootCannotBeClaimed(t *testing.T) {
	f := newFixture(t)
	f.save(change{ID: "lamp"})
	f.assertRejected("topic", newTopicChange("greedy", "devices"))
	f.assertRejected("topic", change{ID: "devices", Profile: new("bare")})
	f.assertTopicOwners(map[string]string{"devices/lamp/rpc/response/1": "lamp"})
}

func TestTopicOwnerMatchesWholeLevels(t *testing.T) {
	f := newFixture(t)
	f.save(newTopicChange("a", "home/hall"), newTopicChange("b", "home/hall2"),
		change{ID: "c", Profile: new("split")}, change{ID: "d", Topic: new("alias")})
	f.checkBeforeAndAfterRestart(func() {
		f.assertTopicOwners(map[string]string{
			"home/hall": "a", "home/hall/set": "a", "devices/a/status": "a", "home/hall2": "b",
			"cmnd/c/Power": "c", "stat/c": "c", "devices/alias/rpc": "d", "devices/unregistered/x": "unregistered",
			"home": "", "home/hall3": "", "devices": "", "/": "", "": "",
		})
	})
}

func TestTopicChangeReleasesPreviousPrefix(t *testing.T) {
	f := newFixture(t)
	f.save(newTopicChange("a", "home/hall"))
	f.save(newTopicChange("a", "home/hall/lamp"))
	f.save(newTopicChange("a", "garden"), newTopicChange("b", "home"))
	f.checkBeforeAndAfterRestart(func() { f.assertTopicOwners(map[string]string{"garden": "a", "home/hall/lamp": "b"}) })
}

type profilesWithoutBare struct{ fakeProfiles }

func (p profilesWithoutBare) TopicPrefixes(profile, name string) ([]string, error) {
	return p.fakeProfiles.TopicPrefixes(strings.Replace(profile, "bare", "removed", 1), name)
}

func TestStartNamesTheDeviceWhoseProfileWasRemoved(t *testing.T) {
	f := newFixture(t)
	f.save(newTopicChange("boiler", "plant"))
	_, err := registry.OpenDevices(t.Context(), f.store, profilesWithoutBare{}, nil)
	if err == nil || !strings.Contains(err.Error(), `"boiler"`) {
		t.Errorf("got %v", err)
	}
}
