package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/twoway/twoway/internal/base/setting"
	"github.com/twoway/twoway/internal/sso"
	"github.com/twoway/twoway/mqttbridge/profile"
)

// Describe returns the settings as a YAML config file, with secrets masked. A setting is omitted if both its value and
// its default are zero.
func (c *Config) Describe() ([]byte, error) {
	masked := *c
	masked.Redis = maskURL(c.Redis)
	masked.Broker.URL = maskURL(c.Broker.URL)
	masked.Database = maskURL(c.Database)
	if c.OIDC.ClientSecret != "" {
		masked.OIDC.ClientSecret = mask
	}
	file := describeStruct(&masked, Default())
	customSpecs := c.Profiles.CustomSpecs()
	for _, name := range slices.Sorted(maps.Keys(customSpecs)) {
		spec := describeStruct(new(customSpecs[name]), new(profile.Spec))
		file = appendMember(file, []string{"profiles", name}, spec)
	}
	if len(c.Routes) > 0 {
		file = appendMember(file, []string{"routes"}, c.Routes)
	}
	return yaml.MarshalWithOptions(file, yaml.IndentSequence(true))
}

func describeStruct[T any](settings, defaults *T) (section yaml.MapSlice) {
	fields, defaultFields := setting.NewFieldSet(settings), setting.NewFieldSet(defaults)
	for _, name := range fields.Names() {
		if fields.IsZero(name) && defaultFields.IsZero(name) {
			continue
		}
		value := fields.Value(name)
		switch list := value.(type) {
		case []profile.MatchRule:
			value = describeMatchRules(list)
		case []sso.GroupKey:
			value = describeGroupKeys(list)
		}
		section = appendMember(section, strings.Split(name, "."), value)
	}
	return section
}

func describeMatchRules(rules []profile.MatchRule) (entries []yaml.MapSlice) {
	for index := range rules {
		entries = append(entries, describeStruct(&rules[index], new(profile.MatchRule)))
	}
	return entries
}

// appendMember adds value to section at path. The members of a nested section must be appended consecutively.
func appendMember[T any](section yaml.MapSlice, path []string, value T) yaml.MapSlice {
	if len(path) == 1 {
		return append(section, yaml.MapItem{Key: path[0], Value: value})
	}
	if len(section) == 0 || section[len(section)-1].Key != path[0] {
		section = append(section, yaml.MapItem{Key: path[0], Value: yaml.MapSlice{}})
	}
	last := &section[len(section)-1]
	last.Value = appendMember(last.Value.(yaml.MapSlice), path[1:], value)
	return section
}
