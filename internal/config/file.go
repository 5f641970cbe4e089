package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/twoway/twoway/internal/base/setting"
	"github.com/twoway/twoway/internal/base/suggest"
)

// maxFileSize bounds the input of the YAML parser, whose running time is superlinear.
const maxFileSize = 1 << 20

// A yamlFile is a config file being loaded. Loading walks the syntax tree, so that errors can name the line.
type yamlFile struct{ path string }

func (l *loader) loadFile(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("the config file cannot be read: %w", err)
	}
	return l.loadText(yamlFile{path}, text)
}

func (l *loader) loadText(f yamlFile, text []byte) error {
	if len(text) > maxFileSize {
		return fmt.Errorf("%s: a config file may have %d bytes", f.path, maxFileSize)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), text)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	// The parser counts a CRLF after a comment as two lines.
	source := strings.ReplaceAll(string(text), "\r\n", "\n")
	tokens := lexer.Tokenize(source)
	if err := cmp.Or(f.checkInvisibleCharacters(source, tokens), f.checkTokens(tokens)); err != nil {
		return err
	}
	tree, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		return fmt.Errorf("%s:%d: %s", f.path, syntax.GetToken().Position.Line, syntax.GetMessage())
	} else if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	documents := slices.DeleteFunc(tree.Docs, func(document *ast.DocumentNode) bool {
		return document.Body == nil || document.Body.Type() == ast.DirectiveType
	})
	if len(documents) > 1 {
		return f.wrapError(documents[1].Body, errSecondDocument)
	}
	if len(documents) == 0 {
		return nil
	}
	return l.loadSections(f, documents[0].Body)
}

var errSecondDocument = errors.New("a config file holds one YAML document; remove the ---")

// checkTokens rejects input that the parser reports unclearly or ignores: it stops silently at two consecutive ---.
func (f yamlFile) checkTokens(tokens token.Tokens) error {
	headerCount := 0
	for _, t := range tokens {
		var err error
		switch {
		case t.Type == token.DocumentHeaderType:
			headerCount++
			if headerCount > 1 {
				err = errSecondDocument
			}
		case t.Type == token.AnchorType || t.Type == token.AliasType:
			err = errors.New("anchors and aliases are not supported; " +
				"write the value out, and put quotes around text that starts with & or *")
		case t.Type == token.InvalidType && strings.Contains(t.Error, "\t"):
			err = errors.New("YAML allows no tab here; indent with spaces")
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", f.path, t.Position.Line, err)
		}
	}
	return nil
}

func (l *loader) loadSections(f yamlFile, root ast.Node) error {
	var routes ast.Node // loaded last, because routes refer to profiles
	valid := append(listChildNames("", l.fields), "profiles", "routes")
	err := f.visitMembers(root, valid, "", func(name string, key, value ast.Node) error {
		switch name {
		case "profiles":
			return f.visitMembers(value, nil, "profiles.", func(name string, key, value ast.Node) error {
				return l.loadProfile(f, name, key, value)
			})
		case "oidc":
			return l.loadOIDC(f, value)
		case "routes":
			routes = value
			return nil
		}
		return f.loadSetting(l.fields, name, key, value, l.set)
	})
	if err != nil || routes == nil {
		return err
	}
	return l.loadRoutes(f, routes)
}

func (f yamlFile) formatPosition(node ast.Node) string {
	return fmt.Sprintf("%s:%d", f.path, node.GetToken().Position.Line)
}

func (f yamlFile) wrapError(node ast.Node, err error) error {
	return fmt.Errorf("%s: %w", f.formatPosition(node), err)
}

// listChildNames returns the names directly below prefix, such as "http.".
func listChildNames(prefix string, fields *setting.FieldSet) (names []string) {
	for _, name := range fields.Names() {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			child, _, _ := strings.Cut(rest, ".")
			names = append(names, child)
		}
	}
	return slices.Compact(names)
}

// visitMembers calls visit for each member of a mapping. A name outside valid is rejected, unless valid is nil.
func (f yamlFile) visitMembers(node ast.Node, valid []string, prefix string, visit memberVisitor) error {
	mapping, ok := node.(*ast.MappingNode)
	switch {
	case node.Type() == ast.NullType:
		return nil
	case !ok:
		section := cmp.Or(strings.TrimSuffix(prefix, "."), "this")
		return f.wrapError(node, fmt.Errorf("%s must be a set of name: value lines", section))
	}
	for _, member := range mapping.Values {
		name := member.Key.GetToken().Value
		if valid != nil && !slices.Contains(valid, name) {
			qualified := make([]string, len(valid))
			for i, child := range valid {
				qualified[i] = prefix + child
			}
			return f.wrapError(member.Key, suggest.NewUnknownNameError("setting", prefix+name, qualified))
		}
		if err := visit(name, member.Key, member.Value); err != nil {
			return err
		}
	}
	return nil
}

type memberVisitor func(name string, key, value ast.Node) error

type setter func(origin, name, value string) error

// loadSetting sets the named setting, or the settings of the named section. A null value keeps the default.
func (f yamlFile) loadSetting(fields *setting.FieldSet, name string, key, value ast.Node, set setter) error {
	_, isMapping := value.(*ast.MappingNode)
	if children := listChildNames(name+".", fields); len(children) > 0 && (isMapping || aliases[name] == "") {
		return f.visitMembers(value, children, name+".", func(child string, key, value ast.Node) error {
			return f.loadSetting(fields, name+"."+child, key, value, set)
		})
	}
	values := []ast.Node{value}
	if list, ok := value.(*ast.SequenceNode); ok && fields.IsList(name) {
		values = list.Values
	}
	for _, element := range values {
		var text string
		switch scalar := element.(type) {
		case *ast.NullNode:
			continue
		case *ast.StringNode:
			text = scalar.Value
		case *ast.LiteralNode:
			text = scalar.Value.Value
		case *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
			text = element.GetToken().Value
		default:
			err := fmt.Errorf("%s must be one plain value; put quotes around text that starts with { or [", name)
			return f.wrapError(key, err)
		}
		if err := set(f.formatPosition(key), name, text); err != nil {
			return err
		}
	}
	return nil
}

// loadStruct reads a mapping into target, and returns the file position of each field that was set.
func loadStruct[T any](f yamlFile, node ast.Node, target *T) (origins map[string]string, err error) {
	fields := setting.NewFieldSet(target)
	origins = map[string]string{}
	set := func(origin, name, value string) error {
		origins[name] = origin
		if err := fields.Set(name, value); err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
		return nil
	}
	return origins, f.visitMembers(node, listChildNames("", fields), "", func(name string, key, value ast.Node) error {
		return f.loadSetting(fields, name, key, value, set)
	})
}
