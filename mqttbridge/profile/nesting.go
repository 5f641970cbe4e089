package profile

import (
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/registry"
)

// checkNesting requires that each topic of a nestable profile is the device's name and at most a fixed set of next
// levels, since every other next level may name another device.
func (p *Profile) checkNesting() error {
	if !p.spec.Nestable {
		return nil
	}
	if len(p.spec.Owns) > 0 || p.IsBridge() {
		return newFieldError("nestable", "a profile with owns or carries cannot be nestable")
	}
	for _, t := range p.listTopicTemplates() {
		levels := strings.Split(t.String(), "/")
		switch {
		case levels[0] != string(devicePlaceholder):
			return newFieldError("nestable", "the topic %s must start with {device}", t)
		case len(levels) == 1:
		case levels[1] == string(methodPlaceholder) && len(p.spec.Request.Methods) > 0:
			for _, method := range p.spec.Request.Methods {
				firstLevel, _, _ := strings.Cut(method, "/")
				p.usedLevels = append(p.usedLevels, firstLevel)
			}
		case topicPlaceholderPattern.MatchString(levels[1]):
			return newFieldError("nestable",
				"the level after {device} in %s must be literal, or {method} with request.methods", t)
		default:
			p.usedLevels = append(p.usedLevels, levels[1])
		}
	}
	return nil
}

// IsNestable reports whether another device's topic name may be below that of a device with this profile.
func (p *Profile) IsNestable() bool { return p.spec.Nestable }

// CanNest implements registry.NestingProfiles. It is false for a name that some nestable profile would read as a topic
// of a device above it, such as den/set or den/availability.
func (s *Set) CanNest(profile, name string) bool {
	if p := s.Get(profile); p == nil || !p.IsNestable() {
		return false
	}
	for outerName := range registry.TopicAncestors(name) {
		if outerName == name {
			continue
		}
		nextLevel, _, _ := strings.Cut(name[len(outerName)+1:], "/")
		if slices.ContainsFunc(s.nestable, func(outer *Profile) bool {
			return slices.Contains(outer.usedLevels, nextLevel) || outer.IsRequest(outerName, name)
		}) {
			return false
		}
	}
	return true
}
