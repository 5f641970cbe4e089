package registry_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/registry"
)

type query = registry.DeviceQuery

func TestSelectorNeedsEveryLabelAndFollowsChanges(t *testing.T) {
	f := newFixture(t)
	f.save(newLabelChange("c", "site", "berlin", "floor", "1"), newLabelChange("b", "site", "berlin"),
		newLabelChange("a", "site", "paris", "floor", "1"))
	berlin := query{Labels: map[string]string{"site": "berlin"}}
	firstFloor := query{Labels: map[string]string{"floor": "1"}}
	f.assertListed(berlin, "b", "c")
	f.assertListed(query{Labels: map[string]string{"site": "berlin", "floor": "1"}}, "c")

	earlierResult := f.getDevice("a")
	f.save(newLabelChange("a", "site", "berlin"), change{ID: "b", ClearLabels: true},
		change{ID: "c", Labels: map[string]*string{"floor": nil}})
	f.assertListed(berlin, "a", "c")
	f.assertListed(firstFloor, "a")
	if earlierResult.Labels["site"] != "paris" {
		t.Error("a device was modified after Get had returned it")
	}
}

func TestSelectorMayNameAsManyLabelsAsADeviceCanHave(t *testing.T) {
	f := newFixture(t)
	var pairs []string
	all := query{Labels: map[string]string{}}
	for i := range 64 {
		pairs = append(pairs, fmt.Sprint("label", i), "x")
		all.Labels[fmt.Sprint("label", i)] = "x"
	}
	f.save(newLabelChange("all", pairs...), newLabelChange("all but one", pairs[2:]...))
	f.assertListed(all, "all")
	all.Labels["one more"] = ""
	f.assertListed(all)
	f.assertRejected("more than 64", newLabelChange("all", "one more", "x"))
}

func TestSearchIgnoresCaseAndTakesItsTextLiterally(t *testing.T) {
	f := newFixture(t)
	f.save(change{ID: "Lamp_1", Name: new("KÜCHE")}, change{ID: "lamp-1", Name: new(`50% a\b`)}, change{ID: "pump"})
	f.assertListed(query{Text: "LAMP"}, "Lamp_1", "lamp-1")
	f.assertListed(query{Text: "küch"}, "Lamp_1")
	f.assertListed(query{Text: "p_1"}, "Lamp_1")
	f.assertListed(query{Text: "%"}, "lamp-1")
	f.assertListed(query{Text: `\`}, "lamp-1")
	for _, impossible := range []string{"\n", "\x00", "\xff", strings.Repeat("x", 60_000)} {
		f.assertListed(query{Text: impossible})
	}
}

func TestFiltersCombine(t *testing.T) {
	f := newFixture(t)
	f.save(newLabelChange("a", "site", "berlin"), newLabelChange("b", "site", "berlin"),
		newLabelChange("c", "site", "paris"))
	f.save(change{ID: "a", Name: new("Hall")}, change{ID: "b", Name: new("Hall"), Via: new("hub")},
		change{ID: "c", Name: new("Hall 2"), Via: new("hub")})
	f.assertListed(query{Name: "Hall"}, "a", "b")
	f.assertListed(query{Via: "hub"}, "b", "c")
	berlin := map[string]string{"site": "berlin"}
	f.assertListed(query{Name: "Hall", Via: "hub", Text: "hall", After: "a", Labels: berlin}, "b")
}

func TestLongListingVisitsEachDeviceOnceInOrder(t *testing.T) {
	f := newFixture(t)
	var (
		changes   []change
		all, even []string
	)
	for i := range 600 {
		id := fmt.Sprintf("meter-%03d", i)
		all = append(all, id)
		changes = append(changes, newLabelChange(id, "odd", fmt.Sprint(i%2), "kind", "meter"))
		if i%2 == 0 {
			even = append(even, id)
		}
	}
	f.save(changes...)
	f.assertListed(query{}, all...)
	f.assertListed(query{After: all[87]}, all[88:]...) // ends exactly on a page
	f.assertListed(query{Labels: map[string]string{"odd": "0", "kind": "meter"}}, even...)

	visits := 0
	f.must(f.devices.ForEach(t.Context(), query{}, func(*registry.Device) bool {
		visits++
		return visits < 300
	}))
	if visits != 300 {
		t.Errorf("a visitor that stopped at 300 got %d devices", visits)
	}
}
