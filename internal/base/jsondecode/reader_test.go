package jsondecode

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/twoway/twoway/internal/base/apierror"
)

const testNesting = 4

// readMembers reads one object or an array of them.
func readMembers(body []byte) (objects []map[string]Value, err error) {
	err = Read(body, testNesting, func(r *Reader) error {
		return r.ReadOneOrMany(func() error {
			members := map[string]Value{}
			objects = append(objects, members)
			return r.ReadObject(nil, func(name string, value Value) error {
				members[name] = value
				return nil
			})
		})
	})
	return objects, err
}

func TestReadErrorReportsPositionAndCause(t *testing.T) {
	for body, expected := range map[string]string{
		" \r\n":                         "the body is empty",
		`{"a":1`:                        "line 1, column 7: the JSON ends too early",
		"{\r\n\"é\": tru}":              "line 2, column 9: the body is not JSON",
		"\uFEFF{} x":                    "line 1, column 4: there is more text",
		"[{},\n 7]":                     "line 2, column 2: a JSON object is needed",
		"{\"é\":\"\xe9\"}":              "line 1, column 7: the body is not UTF-8",
		`{"a":1,"\u0061":2}`:            `the field "a" is given twice`,
		`{"a":[[[[{}]]]]}`:              "a is nested more than 4 levels",
		strings.Repeat(`{"a":`, 20_000): "the body is nested more than 4 levels",
	} {
		if _, err := readMembers([]byte(body)); err == nil || !strings.HasPrefix(err.Error(), expected) {
			t.Errorf("%.40q gave %v, expected %s", body, err, expected)
		}
	}
}

// readMembersWithStandardLibrary is readMembers implemented with encoding/json. ok is false for an invalid body.
func readMembersWithStandardLibrary(body []byte) (objects []map[string]Value, ok bool) {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if !utf8.Valid(body) || !json.Valid(body) {
		return nil, false
	}
	elements := []json.RawMessage{body}
	if bytes.TrimSpace(body)[0] == '[' {
		elements = nil
		_ = json.Unmarshal(body, &elements)
	}
	for _, element := range elements {
		decoder, members := json.NewDecoder(bytes.NewReader(element)), map[string]Value{}
		if token, _ := decoder.Token(); token != json.Delim('{') {
			return nil, false
		}
		for decoder.More() {
			name, _ := decoder.Token()
			var value json.RawMessage
			_ = decoder.Decode(&value)
			if members[name.(string)] != nil || measureDepth(value) > testNesting {
				return nil, false
			}
			members[name.(string)] = Value(value)
		}
		objects = append(objects, members)
	}
	return objects, true
}

func measureDepth(value []byte) (maxDepth int) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	for depth := 0; ; maxDepth = max(maxDepth, depth) {
		token, err := decoder.Token()
		switch {
		case err != nil:
			return maxDepth
		case token == json.Delim('[') || token == json.Delim('{'):
			depth++
		case token == json.Delim(']') || token == json.Delim('}'):
			depth--
		}
	}
}

func FuzzReadMatchesStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		``, `{}`, `[]`, `[{},]`, `{"a":1,}`, `{1:2}`, `{"a"}`, `null`, `{} {}`, "\uFEFF { \"a\" : [ 1 , 2 ] }\n",
		`{"a":1,"a":2}`, `{"\ud800":1}`,
		`[{"a":"\ud800\"[[[[["},{"b":{"c":1,"c":[[[]]]}}]`, `{"a":[[[[[]]]]]}`,
		`{"n":1e999,"m":-0,"k":2.0,"t":true,"s":["x",null],"z":null,"e":"\u00e9"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		original := bytes.Clone(body)
		actual, err := readMembers(body)
		expected, ok := readMembersWithStandardLibrary(original)
		_, isAPIError := errors.AsType[*apierror.Error](err)
		if !bytes.Equal(body, original) || (err != nil && !isAPIError) {
			t.Fatalf("the body became %q, with the error %#v", body, err)
		}
		if err != nil {
			if ok && !strings.Contains(err.Error(), "unpaired") { // encoding/json replaces an unpaired surrogate
				t.Fatalf("a valid body was rejected: %v", err)
			}
			return
		}
		if !ok || len(actual) != len(expected) {
			t.Fatalf("got %q, expected %q (valid: %v)", actual, expected, ok)
		}
		for i := range actual {
			if !maps.EqualFunc(actual[i], expected[i], func(a, b Value) bool { return bytes.Equal(a, b) }) {
				t.Fatalf("got %q, expected %q", actual[i], expected[i])
			}
			for _, value := range actual[i] {
				assertConversion(t, value, value.AsString,
					func(text string) bool { return !strings.ContainsRune(text, utf8.RuneError) })
				assertConversion(t, value, value.AsBool, func(bool) bool { return true })
				assertConversion(t, value, value.AsNumber, func(number float64) bool { return number >= 0 })
			}
		}
	})
}

// assertConversion compares convert with encoding/json. convert may be stricter only for results where isRequired is
// false.
func assertConversion[T comparable](t *testing.T, value Value, convert func() (T, error), isRequired func(T) bool) {
	var expected T
	expectedErr := json.Unmarshal(value, &expected)
	actual, err := convert()
	isWrongResult := err == nil && (expectedErr != nil || actual != expected)
	isWrongRejection := err != nil && expectedErr == nil && isRequired(expected)
	if isWrongResult || isWrongRejection {
		t.Fatalf("%s as a %T is %v (%v), expected %v (%v)", value, actual, actual, err, expected, expectedErr)
	}
}
