package config

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/goccy/go-yaml/token"
)

// invisibleClass matches spaces, separators and format characters outside ASCII. YAML treats them as letters.
const invisibleClass = `([^\x00-\x7f\PZ]|\p{Cf}|\x{85})`

// misplacedInvisible matches such a character where it stands for white space or ends a word. Between two letters it
// is part of the text, as the zero width non-joiner is in Persian.
var misplacedInvisible = regexp.MustCompile(
	`(?:^|[\s:-])` + invisibleClass + `|` + invisibleClass + `(?:$|[\s#])`)

// checkInvisibleCharacters rejects an invisible character, such as a no-break space copied from a web page, in an
// unquoted name or value. Comments, quoted strings and block scalars may contain any.
func (f yamlFile) checkInvisibleCharacters(text string, tokens token.Tokens) error {
	for _, t := range tokens {
		isBlockScalar := t.PreviousType() == token.LiteralType || t.PreviousType() == token.FoldedType
		if t.Type != token.StringType || isBlockScalar {
			continue
		}
		for fragment := range strings.SplitSeq(t.Origin, "\n") {
			match := misplacedInvisible.FindStringSubmatch(fragment)
			if match == nil {
				continue
			}
			character := []rune(match[1] + match[2])[0]
			return fmt.Errorf("%s:%d: the line has the invisible character %U; "+
				"delete it or replace it with a space, or put quotes around a value that needs it",
				f.path, findLineNumber(text, fragment, t.Position.Line), character)
		}
	}
	return nil
}

// findLineNumber returns the first line from startLine on that contains fragment, since a token may span lines.
func findLineNumber(text, fragment string, startLine int) int {
	for index, line := range strings.Split(text, "\n") {
		if index+1 >= startLine && strings.Contains(line, fragment) {
			return index + 1
		}
	}
	return startLine
}
