package config

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func TestDescribeRoundTripsMatchRulesAndScalarCarries(t *testing.T) {
	load := func(text []byte) *Config {
		path := filepath.Join(t.TempDir(), "gateway.yaml")
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		c, _, err := Load(Sources{File: path})
		if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		return c
	}
	original := load([]byte(`
profiles:
  hub:
    request: {topic: "hubs/{device}/in", text: "{params}"}
    reply:
      topic: "hubs/{device}/out"
      match: [{command: 'speed (\d+)', member: rpm, value: $1, quietTime: 1s}, {reflectsParams: true}]
    carries: native
`))
	described, err := original.Describe()
	if err != nil {
		t.Fatal(err)
	}
	expected, actual := original.Profiles.CustomSpecs()["hub"], load(described).Profiles.CustomSpecs()["hub"]
	if len(expected.Reply.Match) != 2 || len(expected.Carries) != 1 || !reflect.DeepEqual(actual, expected) {
		t.Errorf("loaded %+v, expected %+v", actual, expected)
	}
}
