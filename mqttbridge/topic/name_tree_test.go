package topic

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestNameTreeMatchesTheStandardAfterEachChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var tree NameTree[string]
		stored := map[string]bool{}
		allNames := rapid.SliceOfN(names, 1, 12).Draw(t, "names")
		for range 30 {
			name := rapid.SampledFrom(allNames).Draw(t, "name")
			if rapid.Bool().Draw(t, "isSet") {
				tree.Set(name, name)
				stored[name] = true
			} else {
				tree.Delete(name)
				delete(stored, name)
			}
			assertTreeHasNames(t, &tree, slices.Sorted(maps.Keys(stored)))
		}
		for name := range stored {
			tree.Delete(name)
		}
		if !tree.root.children.IsEmpty() {
			t.Fatalf("the empty tree keeps the levels %q", tree.root.children.Keys())
		}
	})
}

func assertTreeHasNames(t *rapid.T, tree *NameTree[string], sortedNames []string) {
	values := slices.Sorted(slices.Values(tree.Values()))
	if !slices.Equal(values, sortedNames) || tree.Len() != len(sortedNames) {
		t.Fatalf("Values is %q and Len is %d, expected %q", values, tree.Len(), sortedNames)
	}
	name := names.Draw(t, "lookupName")
	if value, found := tree.Get(name); found != slices.Contains(sortedNames, name) || found != (value == name) {
		t.Fatalf("Get(%q) is %q, %v with the topics %q", name, value, found, sortedNames)
	}
	filter := filters.Draw(t, "filter")
	expected := slices.DeleteFunc(values, func(name string) bool { return !matchesByRegexp(filter, name) })
	if actual := slices.Sorted(slices.Values(tree.Match(filter))); !slices.Equal(actual, expected) {
		t.Fatalf("Match(%q) is %q, expected %q", filter, actual, expected)
	}
}
