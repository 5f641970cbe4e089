package devicecsv

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// textGenerator combines strings that are special to a spreadsheet or to Read.
var textGenerator = rapid.Custom(func(t *rapid.T) string {
	parts := []string{
		"'", `"`, ";", ",", " ", "\u00a0", "=", "+", "-", "@", "＝", "007", "1.23E+15", "#N/A", "id", "token", "label.", "A",
		"ü", "\uFFFD", "sep=",
	}
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 5).Draw(t, "parts"), "")
})

var nameGenerator = textGenerator.Filter(func(doc string) bool { return doc != "" })

var deviceGenerator = rapid.Custom(func(t *rapid.T) device {
	text := func() string { return textGenerator.Draw(t, "text") }
	return device{
		ID: nameGenerator.Draw(t, "id"), Name: text(), Profile: text(), Topic: text(), Via: text(), UUID: text(),
		Username: text(), ClientID: text(),
		MaxInFlight: rapid.IntRange(0, 2000).Draw(t, "maxInFlight"), Gateway: rapid.Bool().Draw(t, "gateway"),
		Labels: rapid.MapOfN(nameGenerator, textGenerator, 0, 3).Draw(t, "labels"),
	}
})

func exportDevices(t *rapid.T, devices []device) []byte {
	labels := map[string]string{}
	for i := range devices {
		maps.Copy(labels, devices[i].Labels)
	}
	var file bytes.Buffer
	w := NewWriter(&file, slices.Sorted(maps.Keys(labels)), false)
	for i := range devices {
		if err := w.Write(&devices[i]); err != nil {
			t.Fatal(err)
		}
	}
	w.End(nil)
	return file.Bytes()
}

func valueOrZero[T any](value *T) T { return *cmp.Or(value, new(T)) }

func TestExportRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		devices := rapid.SliceOfN(deviceGenerator, 1, 4).Draw(t, "devices")
		file := exportDevices(t, devices)
		in, err := Read(file)
		if err != nil || len(collectChanges(t, in)) != len(devices) || in.IgnoredColumns != nil {
			t.Fatalf("%s gave %+v, %v", file, in, err)
		}
		for i, c := range collectChanges(t, in) {
			actual := device{
				ID: c.ID, Name: valueOrZero(c.Name), Profile: valueOrZero(c.Profile), Topic: valueOrZero(c.Topic),
				Via: valueOrZero(c.Via), UUID: valueOrZero(c.UUID),
				Username: valueOrZero(c.Username), ClientID: valueOrZero(c.ClientID), MaxInFlight: valueOrZero(c.MaxInFlight),
				Gateway: valueOrZero(c.Gateway), Labels: map[string]string{},
			}
			for name, value := range c.Labels {
				actual.Labels[name] = *value
			}
			if !reflect.DeepEqual(actual, devices[i]) || c.Token != nil {
				t.Fatalf("%s\n got %#v\nexpected %#v", file, actual, devices[i])
			}
		}
	})
}

func assertNoFormula(t *rapid.T, file []byte) {
	rows, err := csv.NewReader(bytes.NewReader(file)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	// Also check the cells of a spreadsheet that splits at semicolons and ignores quotes.
	semicolonCells := strings.Split(strings.ReplaceAll(string(file), `"`, ""), ";")
	for _, cell := range append(slices.Concat(rows...), semicolonCells...) {
		if strings.IndexAny(strings.TrimSpace(cell), "=+-@＝") == 0 {
			t.Fatalf("%q is a formula, in %s", cell, file)
		}
	}
}

func TestExportEscapesFormulas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		assertNoFormula(t, exportDevices(t, rapid.SliceOfN(deviceGenerator, 1, 4).Draw(t, "devices")))
	})
}

func TestTokenFileEscapesFormulasAndRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tokens := rapid.MapOfN(nameGenerator, rapid.StringMatching(`[A-Z2-7]{26}`), 1, 4).Draw(t, "tokens")
		file := FormatTokens(tokens)
		assertNoFormula(t, file)
		in, err := Read(file)
		if err != nil {
			t.Fatalf("%s gave %v", file, err)
		}
		actual := map[string]string{}
		for _, c := range collectChanges(t, in) {
			actual[c.ID] = valueOrZero(c.Token)
		}
		if !maps.Equal(actual, tokens) {
			t.Fatalf("%s\n got %q\nexpected %q", file, actual, tokens)
		}
	})
}
