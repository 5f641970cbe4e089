package profile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twoway/twoway/mqttbridge/topic"
)

// A placeholder is a variable in a template, as the template spells it.
type placeholder string

const (
	noPlaceholder       placeholder = ""
	devicePlaceholder   placeholder = "{device}"
	idPlaceholder       placeholder = "{id}"
	methodPlaceholder   placeholder = "{method}"
	paramsPlaceholder   placeholder = "{params}"
	statusPlaceholder   placeholder = "{status}"
	wildcardPlaceholder placeholder = "*" // the rest of a level in a reply topic
)

// A template is text with placeholders.
type template []segment

// A segment is literal text and the placeholder that follows it, if any.
type segment struct {
	text        string
	placeholder placeholder
	spansLevels bool // in a topic: the value may span levels
	isQuoted    bool // in a JSON body: the placeholder stands inside a string
}

var (
	bodyPlaceholderPattern  = regexp.MustCompile(`\{[A-Za-z]+\}`)
	topicPlaceholderPattern = regexp.MustCompile(`\{[^{}/]*\}|\*`)
)

func parseTemplate(text string, pattern *regexp.Regexp, allowed []placeholder) (template, error) {
	var t template
	end := 0
	for _, span := range pattern.FindAllStringIndex(text, -1) {
		name := placeholder(text[span[0]:span[1]])
		if !slices.Contains(allowed, name) {
			return nil, fmt.Errorf("%s is not allowed here; the placeholders are %v", name, allowed)
		}
		t = append(t, segment{text: text[end:span[0]], placeholder: name})
		end = span[1]
	}
	if end < len(text) {
		t = append(t, segment{text: text[end:]})
	}
	return t, nil
}

func (t template) has(name placeholder) bool {
	return slices.ContainsFunc(t, func(p segment) bool { return p.placeholder == name })
}

func (t template) String() string {
	return t.expand(func(p segment) string { return string(p.placeholder) })
}

func (t template) expand(value func(segment) string) string {
	var text strings.Builder
	text.Grow(96)
	for _, p := range t {
		text.WriteString(p.text)
		if p.placeholder != noPlaceholder {
			text.WriteString(value(p))
		}
	}
	return text.String()
}

func parseTopic(text string, allowed []placeholder, namesDevice, methodLevels bool) (template, error) {
	if text == "" {
		return nil, errors.New("the field is required")
	}
	t, err := parseTemplate(text, topicPlaceholderPattern, allowed)
	if err != nil {
		return nil, err
	}
	if namesDevice && (t[0].placeholder != devicePlaceholder || t[1:].has(devicePlaceholder)) {
		return nil, errors.New("the topic needs {device} once, before any other placeholder, so that each device has " +
			"topics of its own; or omit it from all topics, which works only on the bundled broker")
	}
	if !namesDevice && t.has(devicePlaceholder) {
		return nil, errors.New("the topic may have {device} only if request.topic and reply.topic have it")
	}
	for i := range t {
		p := &t[i]
		last := i == len(t)-1
		p.spansLevels = p.placeholder == methodPlaceholder && methodLevels
		switch {
		case p.spansLevels && !last:
			return nil, errors.New("with request.methodLevels, {method} must come last")
		case !last && !strings.HasPrefix(t[i+1].text, "/"):
			return nil, fmt.Errorf("%s must end its level", p.placeholder)
		}
	}
	if strings.HasPrefix(text, "$share/") {
		return nil, errors.New("$share is for subscriptions, not topics")
	}
	return t, topic.CheckName(t.expand(func(segment) string { return "x" }))
}

// truncateAfterDevice truncates a topic template after the level that names the device.
func (t template) truncateAfterDevice() template { return t[:1] }

// buildFilter matches every topic of the template for one device name. If the name ends
// in the level +, it does so for all names that differ in that level alone.
func (t template) buildFilter(name string) string { return t.buildFilterWithID(name, "+") }

func (t template) buildFilterWithID(name, id string) string {
	levels := strings.Split(t.expand(func(p segment) string {
		switch {
		case p.placeholder == devicePlaceholder:
			return name
		case p.placeholder == idPlaceholder:
			return id
		case p.spansLevels:
			return "#"
		}
		return "+"
	}), "/")
	for i, level := range levels {
		if strings.HasSuffix(level, "+") || strings.HasSuffix(level, "#") {
			levels[i] = level[len(level)-1:] // a wildcard is a whole level
		}
	}
	return strings.Join(levels, "/")
}

// match reports whether a topic matches the template for one device name, and returns its id.
func (t template) match(name, text string) (id string, ok bool) {
	return t.extract(name, text, idPlaceholder)
}

// extract is match for the value of any placeholder that is within one level.
func (t template) extract(name, text string, target placeholder) (value string, ok bool) {
	for _, p := range t {
		text, ok = strings.CutPrefix(text, p.text)
		if !ok {
			return "", false
		}
		switch {
		case p.placeholder == noPlaceholder:
		case p.placeholder == devicePlaceholder:
			text, ok = strings.CutPrefix(text, name)
			if !ok {
				return "", false
			}
		case p.spansLevels:
			text = ""
		default:
			level, _, _ := strings.Cut(text, "/")
			text = text[len(level):]
			if p.placeholder == target {
				value = level
			}
		}
	}
	return value, text == ""
}

// matchesMethod reports whether text ends like the template for this method. It ignores the levels up to
// {device}, since a device's name may have any number of them, and the letter case of method.
func (t template) matchesMethod(text, method string) bool {
	const anyText = "\x00"
	hasDevice := t[0].placeholder == devicePlaceholder
	if hasDevice {
		t = t[1:]
	}
	suffix := strings.Split(t.expand(func(p segment) string {
		if p.placeholder == methodPlaceholder {
			return method
		}
		return anyText
	}), "/")
	levels := strings.Split(text, "/")
	if len(levels) < len(suffix) {
		return false
	}
	if hasDevice {
		suffix = suffix[1:] // the rest of the level that names the device
	}
	return slices.EqualFunc(suffix, levels[len(levels)-len(suffix):], func(expected, level string) bool {
		if prefix, isOpen := strings.CutSuffix(expected, anyText); isOpen {
			return strings.HasPrefix(level, prefix)
		}
		return strings.EqualFold(expected, level)
	})
}

// parseDeviceName reads the device name out of a topic, given all of the name but its last level.
func (t template) parseDeviceName(prefix, text string) (name string, ok bool) {
	rest, ok := strings.CutPrefix(text, t[0].text)
	if !ok || !strings.HasPrefix(rest, prefix) {
		return "", false
	}
	last, _, _ := strings.Cut(rest[len(prefix):], "/")
	return rest[:len(prefix)+len(last)], true
}
