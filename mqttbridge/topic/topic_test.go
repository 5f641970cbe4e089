package topic

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// matchesByRegexp restates section 4.7 of MQTT 5 as a regular expression.
func matchesByRegexp(filter, name string) bool {
	if name[0] == '$' && (filter[0] == '+' || filter[0] == '#') {
		return false
	}
	pattern := strings.NewReplacer(`\+`, `[^/]*`, `/#`, `(/.*)?`, `#`, `.*`).Replace(regexp.QuoteMeta(filter))
	return regexp.MustCompile("^" + pattern + "$").MatchString(name)
}

func generateTopics(check func(string) error, levels ...string) *rapid.Generator[string] {
	join := func(parts []string) string { return strings.Join(parts, "/") }
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(levels), 1, 4),
		join).Filter(func(s string) bool { return check(s) == nil })
}

var (
	names   = generateTopics(CheckName, "a", "b", "", "$SYS", "$share")
	filters = generateTopics(CheckFilter, "a", "b", "", "$SYS", "$share", "+", "#")
)

func TestMatchingAgreesWithTheStandard(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		allFilters := rapid.SliceOfNDistinct(filters, 1, 12, rapid.ID).Draw(t, "filters")
		allNames := rapid.SliceOfNDistinct(names, 1, 12, rapid.ID).Draw(t, "names")
		byFilter := NewFilterIndex[string]()
		var byName NameTree[string]
		for _, filter := range allFilters {
			byFilter.Add(filter, filter)
		}
		for _, name := range allNames {
			byName.Set(name, name)
		}
		byFilter.Remove(allFilters[0], allFilters[0])
		byName.Delete(allNames[0])
		for i, filter := range allFilters {
			for j, name := range allNames {
				expected := matchesByRegexp(filter, name)
				if Overlap(filter, name) != expected || Overlap(name, filter) != expected {
					t.Fatalf("Overlap(%q, %q) is not %v", filter, name, expected)
				}
				if slices.Contains(byFilter.Match(name), filter) != (expected && i > 0) {
					t.Fatalf("FilterIndex.Match(%q) is wrong about %q", name, filter)
				}
				if slices.Contains(byName.Match(filter), name) != (expected && j > 0) {
					t.Fatalf("NameTree.Match(%q) is wrong about %q", filter, name)
				}
			}
		}
	})
}

func TestInvalidTopicsAndFiltersAreRejected(t *testing.T) {
	for _, text := range []string{"", "a/#/b", "a#", "a/+b", "a\x00", "a\n", "\xff", "a\u0085", "\uffff",
		strings.Repeat("a/", MaxLevels), strings.Repeat("a", MaxBytes+1)} {
		if CheckFilter(text) == nil || CheckName(text) == nil {
			t.Errorf("%.20q was accepted", text)
		}
	}
	if CheckName("a/+") == nil || CheckFilter("a/+") != nil {
		t.Error("a wildcard belongs in a filter and not in a topic")
	}
}

func FuzzOverlap(f *testing.F) {
	f.Add("a/+/#", "a/b")
	f.Fuzz(func(t *testing.T, filter, name string) {
		if CheckFilter(filter) == nil && CheckName(name) == nil && Overlap(filter, name) != matchesByRegexp(filter, name) {
			t.Fatalf("Overlap(%q, %q) disagrees with the standard", filter, name)
		}
	})
}

func TestCoversComparesFilters(t *testing.T) {
	for _, c := range []struct {
		wide, narrow string
		expected     bool
	}{
		{"a/+", "a/+", true}, {"a/+/+", "a/+/b", true}, {"a/#", "a", true}, {"a/#", "a/+/#", true}, {"#", "+/b", true},
		{"a/+/b", "a/+/+", false}, {"a/+", "+/b", false}, {"a/+", "a/#", false}, {"a", "a/#", false},
		{"a/+", "a", false}, {"a/+", "a/b/c", false}, {"a/+/#", "a/#", false}, {"+/b", "$a/b", false},
	} {
		if actual := Covers(c.wide, c.narrow); actual != c.expected {
			t.Errorf("Covers(%q, %q) is %v", c.wide, c.narrow, actual)
		}
	}
}
