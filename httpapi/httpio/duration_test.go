package httpio

import (
	"regexp"
	"testing"
	"time"
)

var validDurations = map[string]time.Duration{
	"0": 0, "250": 250 * time.Millisecond, "1.5": 1500 * time.Microsecond, "1e3": time.Second,
	"30s": 30 * time.Second, "1h30m": 90 * time.Minute, "7d": 7 * 24 * time.Hour, "0.5d": 12 * time.Hour,
}

var invalidDurations = []string{
	"", "d", "-1", "-1s", "-1d", "5 s", "soon", "NaN", "inf", "Infinityd", "0x1p4", "1_000", "1d12h", "true",
}

func TestParseDurationAcceptsMillisecondsOrUnit(t *testing.T) {
	for text, expected := range validDurations {
		if actual, err := ParseDuration(text); actual != expected || err != nil {
			t.Errorf("%q is %v (%v), expected %v", text, actual, err, expected)
		}
	}
	for _, text := range invalidDurations {
		if actual, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, actual)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for text := range validDurations {
		f.Add(text)
	}
	for _, text := range append(invalidDurations, "1e300", "999999d", "2562047h") {
		f.Add(text)
	}
	decimal := regexp.MustCompile(`^[-+]?[\d.]+([eE][-+]?\d+)?d?$`)
	f.Fuzz(func(t *testing.T, text string) {
		actual, err := ParseDuration(text)
		standard, standardErr := time.ParseDuration(text)
		switch {
		case actual < 0:
			t.Fatalf("parsed %v", actual)
		case standardErr == nil && standard >= 0 && (err != nil || actual != standard):
			t.Fatalf("parsed %v (%v), expected %v", actual, err, standard)
		case standardErr != nil && err == nil && !decimal.MatchString(text):
			t.Fatalf("parsed %v from text that is not a number", actual)
		}
	})
}
