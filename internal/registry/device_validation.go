package registry

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
)

const (
	maxIDBytes    = 128
	maxTextBytes  = 256
	maxTopicDepth = 8
)

// MaxLabels is how many labels a device may have.
const MaxLabels = 64

func (d *Device) validate() error {
	if d.MaxInFlight < 0 {
		return wrapFieldError("maxInFlight",
			errors.New("maxInFlight must be 1 or more, or 0 for the gateway's default"))
	}
	if len(d.UUID) != len(uuid.Nil.String()) || uuid.Validate(d.UUID) != nil {
		return wrapFieldError("uuid", fmt.Errorf("uuid must look like %s", uuid.Nil))
	}
	return cmp.Or(
		checkField("name", d.Name, maxTextBytes),
		checkField("via", d.Via, maxIDBytes),
		checkField("username", d.Username, maxTextBytes),
		checkField("clientId", d.ClientID, maxTextBytes),
		wrapFieldError("topic", checkTopicName(d.Topic)),
		checkLabels(d.Labels),
	)
}

// CheckID validates a device id, which must be one whole topic level.
func CheckID(id string) error {
	switch {
	case id == "":
		return errors.New("id is missing")
	case strings.ContainsAny(id, "/+#") || id[0] == '$':
		return errors.New("id may not contain /, + or #, or start with $")
	}
	return checkText("id", id, maxIDBytes)
}

func checkTopicName(name string) error {
	switch {
	case name == "":
		return nil
	case strings.ContainsAny(name, "+#") || name[0] == '$' || strings.Contains("/"+name+"/", "//"):
		return errors.New("topic may not contain +, # or an empty level, or start with $")
	case strings.Count(name, "/") >= maxTopicDepth:
		return fmt.Errorf("topic has more than %d levels", maxTopicDepth)
	}
	return checkText("topic", name, maxTextBytes)
}

func checkLabels(labels map[string]string) error {
	if len(labels) > MaxLabels {
		return wrapFieldError("labels", fmt.Errorf("labels has more than %d entries", MaxLabels))
	}
	for name, value := range labels {
		if err := CheckLabel(name, value); err != nil {
			return wrapFieldError(LabelField+name, err)
		}
	}
	return nil
}

// CheckLabel validates one label of a device.
func CheckLabel(name, value string) error {
	if name == "" || strings.Contains(name, ":") {
		return errors.New("a label's name may not be empty or contain a colon")
	}
	return cmp.Or(checkText("a label's name", name, maxIDBytes), checkText("label "+name, value, maxTextBytes))
}

func checkField(field, text string, maxBytes int) error {
	return wrapFieldError(field, checkText(field, text, maxBytes))
}

func checkText(field, text string, maxBytes int) error {
	if len(text) > maxBytes {
		return fmt.Errorf("%s is longer than %d bytes", field, maxBytes)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, isUnprintable) {
		return fmt.Errorf("%s must be printable UTF-8, without control characters", field)
	}
	return nil
}

// Joiners are part of ordinary Persian and Indic words, and of emoji.
func isUnprintable(r rune) bool { return !unicode.IsGraphic(r) && !unicode.Is(unicode.Join_Control, r) }
