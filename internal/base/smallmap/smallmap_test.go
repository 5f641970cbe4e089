package smallmap

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestMapMatchesBuiltInMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var actual Map[int, int]
		expected := map[int]int{}
		keys := rapid.IntRange(0, 3)
		for value := range 40 {
			key := keys.Draw(t, "key")
			if rapid.Bool().Draw(t, "isSet") {
				actual.Set(key, value)
				expected[key] = value
			} else {
				actual.Delete(key)
				delete(expected, key)
			}
			entries := maps.Collect(actual.All())
			if !maps.Equal(entries, expected) || len(actual.Keys()) != len(expected) {
				t.Fatalf("entries %v and keys %v, expected %v", entries, actual.Keys(), expected)
			}
			if actual.IsEmpty() != (len(expected) == 0) {
				t.Fatalf("IsEmpty is %v with entries %v", actual.IsEmpty(), expected)
			}
			key = keys.Draw(t, "lookupKey")
			actualValue, found := actual.Get(key)
			if expectedValue, isPresent := expected[key]; actualValue != expectedValue || found != isPresent {
				t.Fatalf("Get(%d) is %d, %v with entries %v", key, actualValue, found, expected)
			}
		}
	})
}
