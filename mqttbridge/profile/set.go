package profile

import (
	_ "embed" // for the built-in profiles
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/twoway/twoway/internal/base/suggest"
	"github.com/twoway/twoway/mqttbridge/topic"
)

//go:embed builtin.yaml
var builtInSpecs []byte

// Set is the profiles that devices can name. It is not changed once in use.
type Set struct {
	byName            map[string]*Profile
	bridges, nestable []*Profile
	broadcastPatterns []*regexp.Regexp
}

// BuiltIn returns a new set that holds the built-in profiles.
func BuiltIn() *Set {
	var specs map[string]*Spec
	if err := yaml.UnmarshalWithOptions(builtInSpecs, &specs, yaml.Strict()); err != nil {
		panic(err)
	}
	set := &Set{byName: map[string]*Profile{ThingsBoard.Name: ThingsBoard}}
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		set.insert(mustCompile(name, specs[name]))
	}
	return set
}

func mustCompile(name string, spec *Spec) *Profile {
	p, err := Compile(name, spec)
	if err != nil {
		panic(fmt.Sprintf("built-in profile %s: %v", name, err))
	}
	return p
}

// replaceableNames are the built-in profiles that a user's may replace, because older configs can have those names.
var replaceableNames = []string{"raw", "azure"}

// Add compiles a user's profile into the set.
func (s *Set) Add(name string, spec *Spec) error {
	if existing := s.byName[name]; existing != nil && (existing.isCustom || !slices.Contains(replaceableNames, name)) {
		return fmt.Errorf("a profile named %q exists; choose another name", name)
	}
	p, err := Compile(name, spec)
	if err != nil {
		return err
	}
	for _, child := range p.spec.Carries {
		if _, err := s.Find(child); err != nil {
			return &FieldError{"carries", err}
		}
	}
	p.isCustom = true
	s.insert(p)
	return nil
}

func (s *Set) insert(p *Profile) {
	s.byName[p.Name] = p
	if p.IsBridge() {
		s.bridges = append(s.bridges, p)
	}
	if p.IsNestable() {
		s.nestable = append(s.nestable, p)
	}
	for _, pattern := range p.commandPatterns {
		if !pattern.hasDevice {
			s.broadcastPatterns = append(s.broadcastPatterns, pattern.suffix)
		}
	}
}

// Bridges lists the profiles that carry others. The caller must not modify the slice.
func (s *Set) Bridges() []*Profile { return s.bridges }

// Find returns a profile, or an error that suggests the nearest name.
func (s *Set) Find(name string) (*Profile, error) {
	if p := s.byName[name]; p != nil {
		return p, nil
	}
	return nil, suggest.NewUnknownNameError("profile", name, slices.Sorted(maps.Keys(s.byName)))
}

// Get returns a profile whose name has been checked with Find or TopicPrefixes.
func (s *Set) Get(name string) *Profile { return s.byName[name] }

// sharedRootLevels have a topic prefix below them for each device, so no single device may own them.
var sharedRootLevels = []string{"devices", "twoway"}

// TopicPrefixes implements registry.Profiles.
func (s *Set) TopicPrefixes(profile, name string) ([]string, error) {
	p, err := s.Find(profile)
	if err != nil {
		return nil, err
	}
	if slices.Contains(p.spec.Reserved, name) {
		return nil, fmt.Errorf("profile %s does not allow the topic name %q", profile, name)
	}
	var prefixes []string
	for _, t := range p.topicPrefixes {
		prefix := t.buildFilter(name)
		root, _, _ := strings.Cut(prefix, "/")
		isRootFromName := !strings.Contains(t[0].text, "/") // the name, not the profile, determines the root level
		if (isRootFromName && slices.Contains(sharedRootLevels, root)) || overlapsThingsBoard(prefix) {
			return nil, fmt.Errorf("the device's topic prefix %s overlaps the gateway's own topics", prefix)
		}
		prefixes = append(prefixes, prefix)
	}
	if err := topic.CheckFilter(p.RequestFilter(name)); err != nil {
		return nil, fmt.Errorf("the device's name cannot be used in a topic: %w", err)
	}
	return prefixes, nil
}

// CustomSpecs returns the specs of the profiles that a user has added, by name.
func (s *Set) CustomSpecs() map[string]Spec {
	custom := map[string]Spec{}
	for name, p := range s.byName {
		if p.isCustom {
			custom[name] = p.spec
		}
	}
	return custom
}
