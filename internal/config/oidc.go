package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"github.com/twoway/twoway/internal/base/tlsconfig"
	"github.com/twoway/twoway/internal/sso"
)

// groupKeysSetting is a mapping, which setting.FieldSet cannot parse.
const groupKeysSetting = "oidc.keys"

func (l *loader) loadOIDC(f yamlFile, section ast.Node) error {
	const prefix = "oidc."
	return f.visitMembers(section, listChildNames(prefix, l.fields), prefix, func(name string, key, value ast.Node) error {
		if prefix+name != groupKeysSetting {
			return f.loadSetting(l.fields, prefix+name, key, value, l.set)
		}
		if err := l.loadGroupKeys(f, value); err != nil || len(l.OIDC.Keys) == 0 {
			return err
		}
		l.origins[groupKeysSetting] = f.formatPosition(key)
		return nil
	})
}

// setGroupKeys replaces oidc.keys with text, a YAML mapping from the variable origin.
func (l *loader) setGroupKeys(origin, text string) error {
	tree, err := parser.ParseBytes([]byte(text), 0)
	if err != nil || len(tree.Docs) != 1 || tree.Docs[0].Body == nil {
		return fmt.Errorf("%s: %s must be a mapping such as {operators: pumps, admins: admin}", origin, groupKeysSetting)
	}
	return l.loadGroupKeys(yamlFile{origin}, tree.Docs[0].Body)
}

func (l *loader) loadGroupKeys(f yamlFile, mapping ast.Node) error {
	l.OIDC.Keys = nil
	return f.visitMembers(mapping, nil, groupKeysSetting, func(group string, key, value ast.Node) error {
		var keyName string
		switch value.(type) {
		case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
			keyName = value.GetToken().Value
		}
		if group == "" || keyName == "" || strings.Contains(keyName, "/") {
			return f.wrapError(key, fmt.Errorf("%s: the group %.80q needs the name of one API key", groupKeysSetting, group))
		}
		l.OIDC.Keys = append(l.OIDC.Keys, sso.GroupKey{Group: group, KeyName: keyName})
		return nil
	})
}

// validateOIDC passes each error, which may be nil, to addError with the settings that it may be attributed to.
func (l *loader) validateOIDC(addError func(err error, names ...string)) {
	settings := l.OIDC
	if settings.Issuer == "" {
		if len(settings.Keys) > 0 || cmp.Or(settings.ClientID, settings.Audience) != "" {
			addError(errors.New("single sign-on needs oidc.issuer too"), groupKeysSetting, "oidc.clientId", "oidc.audience")
		}
		return
	}
	addError(sso.CheckIssuer(settings.Issuer), "oidc.issuer")
	if cmp.Or(settings.ClientID, settings.Audience) == "" {
		addError(errors.New("single sign-on needs oidc.clientId, or oidc.audience for the API alone"), "oidc.issuer")
	}
	if len(settings.Keys) == 0 {
		addError(errors.New("single sign-on needs oidc.keys, which maps groups to API keys"), "oidc.issuer")
	}
	if settings.Claim == "" {
		addError(errors.New("the name of the claim must not be empty"), "oidc.claim")
	}
	_, err := tlsconfig.Client(tlsconfig.File{Setting: "the file", Path: settings.CA}, tlsconfig.File{}, tlsconfig.File{})
	addError(err, "oidc.ca")
}

func describeGroupKeys(entries []sso.GroupKey) (mapping yaml.MapSlice) {
	for _, entry := range entries {
		mapping = append(mapping, yaml.MapItem{Key: entry.Group, Value: entry.KeyName})
	}
	return mapping
}
