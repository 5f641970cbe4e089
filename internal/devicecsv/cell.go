package devicecsv

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// An apostrophe prevents a spreadsheet from evaluating or trimming a cell. unescapeCell removes one only where
// escapeCell would have added it, so that a name such as 't Hoekje is preserved.
const apostrophe = "'"

const formulaStart = `['"\pZ]*[-=+@＝＋－＠]`

var (
	formula = regexp.MustCompile(`^` + formulaStart)
	// Where the list separator is a semicolon, a spreadsheet starts a new cell after one, quoted or not.
	innerFormula        = regexp.MustCompile(`;(` + formulaStart + `)`)
	escapedInnerFormula = regexp.MustCompile(`;'(` + formulaStart + `)`)

	roundedNumber = regexp.MustCompile(`^\d([.,]\d+)?E\+\d\d+$`)
	formulaError  = regexp.MustCompile(`^#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!|NULL!)$`)
	// textFormula matches ="007", which some programs write to preserve leading zeros.
	textFormula = regexp.MustCompile(`^="([^"]*)"$`)
)

// escapeCell encodes value so that a spreadsheet does not evaluate it, and unescapeCell restores it exactly.
func escapeCell(value string) string {
	if strings.Contains(value, ";") {
		value = innerFormula.ReplaceAllString(value, ";'$1")
	}
	switch {
	case needsEnclosing(value):
		return apostrophe + value + apostrophe
	case needsPrefix(value):
		return apostrophe + value
	}
	return value
}

// unescapeCell decodes a cell whose surrounding white space is already trimmed.
func unescapeCell(cell string) (string, error) {
	if err := detectCorruption(cell); err != nil {
		return "", err
	}
	if strings.HasPrefix(cell, "=") {
		cell = textFormula.ReplaceAllString(cell, "$1")
	} else if rest, isEscaped := strings.CutPrefix(cell, apostrophe); isEscaped {
		if inner, isEnclosed := strings.CutSuffix(rest, apostrophe); isEnclosed && needsEnclosing(inner) {
			cell = inner
		} else if needsPrefix(rest) {
			cell = rest
		}
	}
	if strings.Contains(cell, ";") {
		cell = escapedInnerFormula.ReplaceAllString(cell, ";$1")
	}
	return cell, nil
}

func needsEnclosing(value string) bool {
	value = strings.Trim(value, apostrophe)
	return value == "" || value != strings.TrimSpace(value)
}

func needsPrefix(value string) bool {
	return formula.MatchString(value) || detectCorruption(strings.TrimLeft(value, apostrophe)) != nil
}

// detectCorruption returns an error if a spreadsheet has replaced the value with a rounded number or a formula error.
func detectCorruption(cell string) error {
	switch {
	case strings.Contains(cell, "E+") && roundedNumber.MatchString(cell):
		return fmt.Errorf("%.40q is a long number whose digits the spreadsheet has dropped; "+
			"format the column as text and enter the values again", cell)
	case strings.HasPrefix(cell, "#") && formulaError.MatchString(cell):
		return errors.New(cell + " is a formula's error, not a value; fix the formula")
	}
	return nil
}
