package jsondecode

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"math"
	"strconv"
)

// Value holds the original bytes of one valid JSON value. The errors of its methods complete a sentence that starts
// with the field's name.
type Value []byte

// IsNull reports whether the value is null.
func (v Value) IsNull() bool { return v[0] == 'n' }

// AsString returns a string, or "" for null.
func (v Value) AsString() (string, error) {
	if v.IsNull() {
		return "", nil
	}
	text, err := v.unquote()
	if err != nil {
		return "", errors.New("must be a string of whole characters, in double quotes")
	}
	return string(text), nil
}

// unquote returns the content of a string, which shares the memory of v unless it has an escape.
func (v Value) unquote() ([]byte, error) {
	if v[0] == '"' && bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1], nil
	}
	return jsontext.AppendUnquote(nil, v)
}

// AsScalar returns a string without its quotes, or the original text of a number or boolean.
func (v Value) AsScalar() (string, error) {
	switch v[0] {
	case '{', '[':
		return "", errors.New("must be a string or a number")
	case '"', 'n':
		return v.AsString()
	}
	return string(v), nil
}

// AsNumber returns a number that is not negative. null is 0.
func (v Value) AsNumber() (float64, error) {
	if v.IsNull() {
		return 0, nil
	}
	number, err := strconv.ParseFloat(string(v), 64)
	if err != nil || number < 0 {
		return 0, errors.New("must be a number, 0 or more")
	}
	return number, nil
}

// AsInt returns a whole number that is not negative. null is 0.
func (v Value) AsInt() (int, error) {
	number, err := v.AsNumber()
	if err != nil || number != math.Trunc(number) || number > math.MaxInt32 {
		return 0, errors.New("must be a whole number from 0 to 2147483647")
	}
	return int(number), nil
}

// AsBool returns true or false. null is false.
func (v Value) AsBool() (bool, error) {
	if v[0] != 't' && v[0] != 'f' && !v.IsNull() {
		return false, errors.New("must be true or false")
	}
	return v[0] == 't', nil
}

// AsStrings returns an array of strings. null is nil, unlike [].
func (v Value) AsStrings() (texts []string, err error) {
	if json.Unmarshal(v, &texts) != nil {
		return nil, errors.New(`must be an array of strings, such as ["a"]`)
	}
	return texts, nil
}

// VisitMembers visits the members of an object.
func (v Value) VisitMembers(visit func(name string, value Value) error) error {
	return v.VisitFields(nil, visit)
}

// VisitFields is VisitMembers, and rejects a name outside knownNames as Reader.ReadObject does.
func (v Value) VisitFields(knownNames []string, visit func(name string, value Value) error) error {
	if v[0] != '{' {
		return errors.New("must be an object")
	}
	return Read(v, math.MaxInt, func(r *Reader) error { return r.ReadObject(knownNames, visit) })
}

// VisitElements visits the elements of an array.
func (v Value) VisitElements(visit func(element Value) error) error {
	if v[0] != '[' {
		return errors.New("must be an array")
	}
	return Read(v, math.MaxInt, func(r *Reader) error {
		return r.readElements(']', func() error {
			element, err := r.readValue()
			if err != nil {
				return err
			}
			return visit(element)
		})
	})
}

// ExceedsDepth reports whether arrays and objects are nested more than levels deep. v may be a truncated value.
func (v Value) ExceedsDepth(levels int) bool {
	if len(v) <= levels || v[0] == '"' || bytes.Count(v, []byte{'['})+bytes.Count(v, []byte{'{'}) <= levels {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(v) && depth <= levels; i++ {
		switch char := v[i]; {
		case char == '"':
			quoted = !quoted
		case quoted && char == '\\':
			i++
		case quoted:
		case char == '[' || char == '{':
			depth++
		case char == ']' || char == '}':
			depth--
		}
	}
	return depth > levels
}
