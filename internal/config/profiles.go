package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/goccy/go-yaml/ast"

	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/profile"
)

func (l *loader) loadProfile(f yamlFile, name string, key, node ast.Node) error {
	var spec profile.Spec
	rules := detachMember(node, "reply", "match")
	origins, err := loadStruct(f, node, &spec)
	if err != nil {
		return err
	}
	if rules != nil {
		origins["reply.match"] = f.formatPosition(rules.Key)
		spec.Reply.Match, err = loadMatchRules(f, rules.Value)
		if err != nil {
			return err
		}
	}
	if err := l.Profiles.Add(name, &spec); err != nil {
		origin := f.formatPosition(key)
		if field, ok := errors.AsType[*profile.FieldError](err); ok {
			origin = cmp.Or(origins[field.Field], origin)
		}
		return fmt.Errorf("%s: profile %s: %w", origin, name, err)
	}
	return nil
}

// detachMember removes the member at path from a mapping and returns it, or nil if there is none.
func detachMember(node ast.Node, path ...string) *ast.MappingValueNode {
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		return nil
	}
	for index, member := range mapping.Values {
		switch {
		case member.Key.GetToken().Value != path[0]:
		case len(path) > 1:
			return detachMember(member.Value, path[1:]...)
		default:
			mapping.Values = slices.Delete(mapping.Values, index, index+1)
			return member
		}
	}
	return nil
}

// loadMatchRules reads reply.match: one rule, or a list of rules.
func loadMatchRules(f yamlFile, node ast.Node) ([]profile.MatchRule, error) {
	entries := []ast.Node{node}
	if list, ok := node.(*ast.SequenceNode); ok {
		entries = list.Values
	}
	var rules []profile.MatchRule
	for _, entry := range entries {
		if entry.Type() == ast.NullType {
			continue
		}
		var rule profile.MatchRule
		if _, err := loadStruct(f, entry, &rule); err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func (l *loader) loadRoutes(f yamlFile, node ast.Node) error {
	list, ok := node.(*ast.SequenceNode)
	if !ok {
		if node.Type() == ast.NullType {
			return nil
		}
		err := errors.New(`routes must be a list, with entries such as - {match: "shelly*", profile: shelly}`)
		return f.wrapError(node, err)
	}
	for _, entry := range list.Values {
		var route transport.Route
		if _, err := loadStruct(f, entry, &route); err != nil {
			return err
		}
		if route.Match == "" || route.Profile == "" {
			return f.wrapError(entry, errors.New("a route needs match and profile"))
		}
		p, err := l.Profiles.Find(route.Profile)
		if err == nil && p.PerConnection {
			err = fmt.Errorf("the profile %s cannot work on an external broker, since its topics name no device", p.Name)
		}
		if err != nil {
			return f.wrapError(entry, err)
		}
		l.Routes = append(l.Routes, route)
		l.origins["routes"] = f.formatPosition(entry)
	}
	return nil
}
