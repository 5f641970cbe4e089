package profile

import (
	"regexp"
	"slices"
	"strings"
)

// A topicPattern is an entry of commandTopics or expectedRefusals.
type topicPattern struct {
	hasDevice bool
	prefix    string         // the literal text before {device}
	suffix    *regexp.Regexp // the text after {device}, or the whole topic without one
}

type topicPatterns []topicPattern

func (p *Profile) compileTopicPatterns() (err error) {
	p.commandPatterns, err = parseTopicPatterns("commandTopics", p.spec.CommandTopics)
	if err != nil {
		return err
	}
	p.refusalPatterns, err = parseTopicPatterns("expectedRefusals", p.spec.ExpectedRefusals)
	return err
}

func parseTopicPatterns(field string, texts []string) (patterns topicPatterns, err error) {
	for _, text := range texts {
		prefix, suffix, hasDevice := strings.Cut(text, string(devicePlaceholder))
		if !hasDevice {
			prefix, suffix = "", text
		}
		if bodyPlaceholderPattern.MatchString(prefix + suffix) {
			return nil, newFieldError(field, "%q may have no placeholder other than one {device}", text)
		}
		compiled, err := compilePattern(suffix)
		if err != nil {
			return nil, newFieldError(field, "%q: %w", text, err)
		}
		patterns = append(patterns, topicPattern{hasDevice, prefix, compiled})
	}
	return patterns, nil
}

func (patterns topicPatterns) match(name, topic string) bool {
	return slices.ContainsFunc(patterns, func(pattern topicPattern) bool {
		if !pattern.hasDevice {
			return pattern.suffix.MatchString(topic)
		}
		suffix, ok := strings.CutPrefix(topic, pattern.prefix+name)
		return ok && pattern.suffix.MatchString(suffix)
	})
}

// IsRequest reports whether the device executes a message on topic: a call's, or one of commandTopics.
func (p *Profile) IsRequest(name, topic string) bool {
	return p.IsCallRequest(name, topic) || p.commandPatterns.match(name, topic)
}

// IsBroadcastCommand reports whether topic matches an entry of any profile's commandTopics that has no {device}.
func (s *Set) IsBroadcastCommand(topic string) bool {
	return slices.ContainsFunc(s.broadcastPatterns, func(pattern *regexp.Regexp) bool {
		return pattern.MatchString(topic)
	})
}
