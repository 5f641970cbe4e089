package httpio

import (
	"encoding/json/v2"
	"testing"
	"time"
)

func FuzzNotBeforeIsStorableAndNeverEarlier(f *testing.F) {
	for _, text := range []string{
		"2027-03-01T06:00:00.000000001+02:00", "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2027-03-01", "",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		encoded, err := json.Marshal(text)
		if err != nil {
			return
		}
		actual, err := DecodeNotBefore(encoded)
		exact, exactErr := time.Parse(time.RFC3339, text)
		if (err == nil) != (exactErr == nil) {
			t.Fatalf("%q: got the error %v, expected %v", text, err, exactErr)
		}
		if err == nil && (actual.Before(exact) || actual.UnixMicro() <= 0 || actual.Nanosecond()%1000 != 0) {
			t.Errorf("%q was decoded as %v", text, actual)
		}
	})
}
