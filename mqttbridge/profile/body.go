package profile

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

var bodyPlaceholders = []placeholder{methodPlaceholder, paramsPlaceholder, idPlaceholder, devicePlaceholder}

// placeholderValues are the values that replace a request's placeholders.
type placeholderValues struct {
	device, method, id string
	isNumericID        bool
	params             []byte
}

func (v *placeholderValues) getText(name placeholder) string {
	switch name {
	case devicePlaceholder:
		return v.device
	case methodPlaceholder:
		return v.method
	case idPlaceholder:
		return v.id
	}
	switch params := gjson.ParseBytes(v.params); params.Type {
	case gjson.Null:
		return ""
	case gjson.String:
		return params.Str
	default:
		return string(v.params)
	}
}

func parseJSONBody(text string) (template, error) {
	t, err := parseTemplate(text, bodyPlaceholderPattern, bodyPlaceholders)
	if err != nil {
		return nil, err
	}
	quoted := false
	for i := range t {
		for rest := t[i].text; rest != ""; rest = rest[1:] {
			if rest[0] == '"' {
				quoted = !quoted
			} else if rest[0] == '\\' && len(rest) > 1 {
				rest = rest[1:]
			}
		}
		t[i].isQuoted = quoted
	}
	// Any value is valid wherever these samples are, since they can be neither a member name nor part of a number or an
	// escape.
	sample := t.expand(func(p segment) string {
		if p.isQuoted {
			return "?"
		}
		return "[]"
	})
	if _, err := jsontext.AppendFormat(nil, []byte(sample)); err != nil {
		return nil, fmt.Errorf("the template is not JSON once its placeholders are replaced (%w); "+
			"for plain text use request.text", err)
	}
	return t, nil
}

// A NUL stands for a placeholder inside a string, and a string before a colon is a member's name.
var placeholderInName = regexp.MustCompile(`\x00(?:[^"\\]|\\.)*"\s*:`)

// hasPlaceholderInName reports whether a JSON template has a placeholder in a member's name.
func (t template) hasPlaceholderInName() bool {
	return placeholderInName.MatchString(t.expand(func(p segment) string {
		if p.isQuoted {
			return "\x00"
		}
		return "0"
	}))
}

// checkUniqueNames rejects a body in which a placeholder's value has duplicated a member name.
func checkUniqueNames(body []byte) error {
	if !jsontext.Value(body).IsValid(jsontext.AllowInvalidUTF8(true)) {
		return errors.New("the command would have two members of the same name; change the method or params")
	}
	return nil
}

func (t template) appendJSON(body []byte, v *placeholderValues) []byte {
	for _, p := range t {
		body = append(body, p.text...)
		switch {
		case p.placeholder == noPlaceholder:
		case p.isQuoted:
			literal := appendString(nil, v.getText(p.placeholder))
			body = append(body, literal[1:len(literal)-1]...)
		case p.placeholder == paramsPlaceholder:
			body = append(body, v.params...)
		case p.placeholder == idPlaceholder:
			body = v.appendID(body)
		default:
			body = appendString(body, v.getText(p.placeholder))
		}
	}
	return body
}

func (v *placeholderValues) appendID(body []byte) []byte {
	if v.isNumericID {
		return append(body, v.id...)
	}
	return appendString(body, v.id)
}

func appendString(body []byte, text string) []byte {
	body, _ = jsontext.AppendQuote(body, text) // it fails only on invalid UTF-8, which it replaces
	return body
}

// addID makes the id the first member of the params.
func (v *placeholderValues) addID(field string) error {
	params := gjson.ParseBytes(v.params)
	if !params.IsObject() {
		return errors.New("params must be an object for this device, because the call's id is added to it")
	}
	if params.Get(gjson.Escape(field)).Exists() {
		return fmt.Errorf("params may not have a member %q for this device, because it is reserved for the call's id", field)
	}
	merged := v.appendID(append(appendString([]byte{'{'}, field), ':'))
	members := bytes.TrimSpace(bytes.TrimSpace(v.params)[1:])
	if members[0] != '}' {
		merged = append(merged, ',')
	}
	v.params = slices.Concat(merged, members)
	return nil
}

func parseTextBody(text string) (template, error) {
	t, err := parseTemplate(text, bodyPlaceholderPattern, bodyPlaceholders)
	for i := 1; i < len(t); i++ {
		if t[i].text == "" {
			return nil, fmt.Errorf("%s and %s need text between them, or a device cannot distinguish them", t[i-1].placeholder,
				t[i].placeholder)
		}
	}
	return t, err
}

// appendText rejects a value that could be parsed as the template's literal text, since plain text has no escapes.
func (t template) appendText(body []byte, v *placeholderValues) ([]byte, error) {
	for i, p := range t {
		body = append(body, p.text...)
		value := ""
		if p.placeholder != noPlaceholder {
			value = v.getText(p.placeholder)
		}
		if p.placeholder != idPlaceholder { // the gateway generates the id
			for _, r := range value {
				if t.isSyntax(r, i) {
					return nil, fmt.Errorf("%s may not contain %q for this device, because it is a delimiter in request.text",
						strings.Trim(string(p.placeholder), "{}"), r)
				}
			}
		}
		body = append(body, value...)
	}
	return body, nil
}

// isSyntax reports whether r could end the value at index in a text template, or start another field.
func (t template) isSyntax(r rune, index int) bool {
	last := index == len(t)-1
	switch {
	case len(t) == 1 && t[0].text == "":
		return false // the value is the whole text
	case unicode.IsControl(r), !last && strings.HasPrefix(t[index+1].text, string(r)):
		return true
	case unicode.IsLetter(r), unicode.IsDigit(r), last && r == ' ':
		return false
	}
	return slices.ContainsFunc(t, func(p segment) bool { return strings.ContainsRune(p.text, r) })
}
