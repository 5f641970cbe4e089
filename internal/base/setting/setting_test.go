package setting_test

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/setting"
)

type Logging struct {
	Level string `json:"level" oneof:"info debug"`
}

type server struct {
	Addr    string        `json:"addr"`
	Timeout time.Duration `json:"timeout"`
}

type config struct {
	Logging
	HTTP    server   `json:"http"`
	Workers int      `json:"workers" min:"1"`
	Body    int      `json:"body" unit:"bytes"`
	Rate    float64  `json:"rate"`
	Quiet   bool     `json:"quiet"`
	Origins []string `json:"origins"`
	Hidden  string   `json:"-"`
}

func newDefaultConfig() config {
	return config{
		Logging: Logging{"info"}, HTTP: server{Timeout: time.Second}, Workers: 2, Body: 100, Rate: 1, Origins: []string{"a"},
	}
}

var validCases = []struct {
	name, text string
	change     func(*config)
}{
	{"level", "debug", func(c *config) { c.Level = "debug" }},
	{"http.addr", ":80", func(c *config) { c.HTTP.Addr = ":80" }},
	{"http.timeout", "1m30s", func(c *config) { c.HTTP.Timeout = 90 * time.Second }},
	{"workers", "1", func(c *config) { c.Workers = 1 }},
	{"body", "0", func(c *config) { c.Body = 0 }},
	{"body", "1.5MiB", func(c *config) { c.Body = 3 << 19 }},
	{"body", "64 kB", func(c *config) { c.Body = 64_000 }},
	{"rate", "0.5", func(c *config) { c.Rate = 0.5 }},
	{"quiet", "true", func(c *config) { c.Quiet = true }},
	{"origins", "b", func(c *config) { c.Origins = []string{"a", "b"} }},
}

var invalidCases = []struct{ name, text, reason string }{
	{"http.timout", "1s", `the nearest valid name is "http.timeout"`},
	{"level", "loud", "not one of info, debug"},
	{"http.timeout", "30", "with a unit"},
	{"http.timeout", "0s", "positive duration"},
	{"workers", "0", "minimum of 1"},
	{"workers", "1.5", "whole number"},
	{"workers", "1KiB", "whole number"},
	{"body", "-1", "minimum of 0"},
	{"body", "", "not a size"},
	{"body", "1,5MiB", "not a size"},
	{"body", "9EiB", "not a size"},
	{"rate", "-1", "0 or more"},
	{"rate", "NaN", "0 or more"},
	{"rate", "Inf", "0 or more"},
	{"quiet", "maybe", "true or false"},
}

func TestNamesAreInDeclarationOrder(t *testing.T) {
	fields := setting.NewFieldSet(&config{})
	expected := []string{"level", "http.addr", "http.timeout", "workers", "body", "rate", "quiet", "origins"}
	if !slices.Equal(fields.Names(), expected) {
		t.Errorf("got %v, expected %v", fields.Names(), expected)
	}
	for _, name := range append(expected, "unknown") {
		if fields.IsList(name) != (name == "origins") {
			t.Errorf("IsList(%q) = %v", name, fields.IsList(name))
		}
	}
}

func TestSetChangesOnlyTheNamedField(t *testing.T) {
	for _, c := range validCases {
		actual, expected := newDefaultConfig(), newDefaultConfig()
		c.change(&expected)
		if err := setting.NewFieldSet(&actual).Set(c.name, c.text); err != nil || !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s=%s gave %+v, %v; expected %+v", c.name, c.text, actual, err, expected)
		}
	}
}

func TestSetErrorNamesSettingAndReason(t *testing.T) {
	for _, c := range invalidCases {
		err := setting.NewFieldSet(&config{}).Set(c.name, c.text)
		if err == nil || !strings.Contains(err.Error(), c.name) || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%s=%s gave %v, expected %q", c.name, c.text, err, c.reason)
		}
	}
}

func FuzzSetStoresAValidValueOrChangesNothing(f *testing.F) {
	for _, c := range validCases {
		f.Add(c.name, c.text)
	}
	for _, c := range invalidCases {
		f.Add(c.name, c.text)
	}
	f.Add("workers", strings.Repeat("9", 2000))
	f.Fuzz(func(t *testing.T, name, text string) {
		c := newDefaultConfig()
		if err := setting.NewFieldSet(&c).Set(name, text); err != nil {
			if !reflect.DeepEqual(c, newDefaultConfig()) {
				t.Errorf("a rejected value left %+v", c)
			}
			if len(err.Error()) > 1000 {
				t.Errorf("the message has %d bytes", len(err.Error()))
			}
		}
		valid := (c.Level == "info" || c.Level == "debug") && c.HTTP.Timeout > 0 && c.Workers >= 1 &&
			c.Body >= 0 && c.Rate >= 0 && !math.IsInf(c.Rate, 0) && c.Hidden == ""
		if !valid {
			t.Errorf("stored %+v", c)
		}
	})
}
