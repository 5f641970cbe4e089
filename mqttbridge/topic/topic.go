// Package topic checks and matches MQTT topics and filters.
package topic

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The bounds keep the work and memory that one topic costs small.
const (
	MaxBytes  = 1024
	MaxLevels = 32
)

// CheckName returns an error unless name is a valid topic to publish on.
func CheckName(name string) error {
	if strings.Contains(name, "+") || strings.Contains(name, "#") { // several times faster than ContainsAny
		return errors.New("a topic may not contain + or #")
	}
	return checkText(name)
}

// CheckFilter returns an error unless filter is a valid topic filter.
func CheckFilter(filter string) error {
	if err := checkText(filter); err != nil {
		return err
	}
	for rest, more := filter, true; more; {
		var level string
		level, rest, more = strings.Cut(rest, "/")
		if (len(level) > 1 && strings.ContainsAny(level, "+#")) || (level == "#" && more) {
			return errors.New("a wildcard must be a whole level, and # must be the last")
		}
	}
	return nil
}

func checkText(text string) error {
	switch {
	case text == "":
		return errors.New("a topic may not be empty")
	case len(text) > MaxBytes || strings.Count(text, "/") >= MaxLevels:
		return fmt.Errorf("a topic may have at most %d bytes and %d levels", MaxBytes, MaxLevels)
	case !IsValidText(text):
		return errors.New("a topic must be UTF-8 without control characters")
	}
	return nil
}

// IsValidText reports whether text has only characters that every MQTT string may have.
func IsValidText(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return utf8.ValidString(text) && !strings.ContainsFunc(text[i:], isForbidden)
		}
	}
	return true
}

// isForbidden follows MQTT 5, section 1.5.4. Mosquitto closes a connection that sends one of these.
func isForbidden(r rune) bool {
	return r < ' ' || (r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)))
}

// Overlap reports whether some topic matches both filters. A topic is a filter
// that matches itself alone.
func Overlap(a, b string) bool {
	if excludesSystemTopic(a, b) || excludesSystemTopic(b, a) {
		return false
	}
	for {
		levelA, restA, moreA := strings.Cut(a, "/")
		levelB, restB, moreB := strings.Cut(b, "/")
		switch {
		case levelA == "#" || levelB == "#":
			return true
		case levelA != levelB && levelA != "+" && levelB != "+":
			return false
		case !moreA || !moreB:
			return moreA == moreB || restA == "#" || restB == "#"
		}
		a, b = restA, restB
	}
}

// Covers reports whether the wide filter matches every topic that the narrow one does.
func Covers(wide, narrow string) bool {
	if excludesSystemTopic(narrow, wide) {
		return false
	}
	for {
		levelW, restW, moreW := strings.Cut(wide, "/")
		levelN, restN, moreN := strings.Cut(narrow, "/")
		switch {
		case levelW == "#":
			return true
		case levelN == "#" || (levelW != levelN && levelW != "+"):
			return false
		case !moreW || !moreN:
			return moreW == moreN || restW == "#"
		}
		wide, narrow = restW, restN
	}
}

// excludesSystemTopic is the rule that a leading wildcard does not match a leading $.
func excludesSystemTopic(name, filter string) bool {
	return strings.HasPrefix(name, "$") && (strings.HasPrefix(filter, "+") || strings.HasPrefix(filter, "#"))
}

// HasPrefix reports whether a topic or filter equals prefix or is below it.
func HasPrefix(name, prefix string) bool {
	rest, ok := strings.CutPrefix(name, prefix)
	return ok && (rest == "" || rest[0] == '/')
}
