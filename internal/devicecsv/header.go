package devicecsv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/suggest"
	"github.com/twoway/twoway/internal/registry"
)

// maxTitleRows is the maximum number of non-empty rows above the header.
const maxTitleRows = 20

var labelHeader = regexp.MustCompile(`^(?i:labels?)[\pZ\s]*[\pZ\s.:_-][\pZ\s]*(.+)$`)

// normalizeHeader lowercases title, and removes white space and the separators _, - and the period.
func normalizeHeader(title string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-.", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, title)
}

var (
	// secretHeader matches a normalized title that contains or abbreviates a word for a token.
	secretHeader = regexp.MustCompile(`token|passw|secret|credential|(api|access|auth)key|^(pass|pwd?)$`)
	tokenHeaders = slices.Concat([]string{tokenField.name}, tokenField.aliases, passwordField.aliases)
)

// resemblesTokenHeader reports whether an unknown title is a misspelling or a synonym of a token column's.
func resemblesTokenHeader(title string) bool {
	title = normalizeHeader(title)
	nearest, editCount := suggest.FindNearest(title, tokenHeaders)
	// Two edits of "token" give ordinary words, such as "town", so only a transposition counts for that header.
	isSimilar := editCount <= 1 ||
		(editCount == 2 && (nearest != tokenField.name || sortLetters(title) == sortLetters(nearest)))
	return isSimilar || secretHeader.MatchString(title)
}

func sortLetters(word string) string { return string(slices.Sorted(slices.Values([]rune(word)))) }

// findField returns the field for a column title, or nil if the title is unknown.
func findField(title string) *field {
	// Only the exact prefix of an export preserves the case of a label's name, so LABEL.SITE means site.
	label, isExact := strings.CutPrefix(title, registry.LabelField)
	if !isExact {
		found := labelHeader.FindStringSubmatch(title)
		if found == nil {
			return fieldsByHeader[normalizeHeader(title)]
		}
		label = strings.ToLower(found[1])
	}
	label, err := unescapeCell(strings.TrimSpace(label))
	if err != nil {
		return nil
	}
	return newLabelField(label)
}

// A header is the row that names the columns.
type header struct {
	row
	previousRow row
	readErr     error
	separator   rune
	fields      []*field // nil for a column that is not known
}

// findHeader selects the row and separator with the most known columns, because a title row may also contain a field
// name. It returns a nil header if there is none.
func (doc *document) findHeader(findColumnField func(title string) *field) (*header, error) {
	best := &header{}
	var readErr error
	for _, separator := range doc.separators {
		rows, previousRow := doc.newRowReader(separator), row{}
		for range maxTitleRows + 1 {
			current, err := rows.readRow()
			if errors.Is(err, io.EOF) {
				break
			}
			h := &header{row: current, previousRow: previousRow, readErr: err, separator: separator}
			for _, title := range current.cells {
				h.fields = append(h.fields, findColumnField(title))
			}
			if h.computeScore() > best.computeScore() {
				best = h
			}
			previousRow = current
			if separator == rune(doc.separators[0]) {
				readErr = cmp.Or(readErr, err)
			}
		}
	}
	if best.computeScore() > 0 {
		return best, cmp.Or(best.readErr, best.validate())
	}
	return nil, cmp.Or(readErr, apierror.Invalidf("no header was found: one of the first rows must name the columns, "+
		"as in id,token,name,label.site, and one of them must be id"))
}

func (h *header) hasField(f *field) bool { return slices.Contains(h.fields, f) }

func (h *header) computeScore() (known int) {
	if h.hasField(idField) {
		known++
	} else if !h.hasField(nameField) {
		return 0
	}
	for _, f := range h.fields {
		if f != nil {
			known++
		}
	}
	return known
}

func (h *header) validate() error {
	// Sorting a sheet can put devices above its header.
	if h.previousRow.number == h.number-1 && h.previousRow.countFilledCells() >= max(2, h.countFilledCells()) {
		return h.newMisplacedError()
	}
	first := map[string]int{}
	for i, f := range h.fields {
		if f == nil {
			continue
		}
		key := f.name
		if f == passwordField {
			key = "password"
		}
		if earlier, repeated := first[key]; repeated {
			return apierror.Invalidf("row %d: %s and %s both hold the %.128s; delete one",
				h.number, h.describeColumn(earlier), h.describeColumn(i), key)
		}
		first[key] = i
	}
	return nil
}

func (h *header) newMisplacedError() error {
	return apierror.Invalidf("row %d looks like a device, but is above the header in row %d; "+
		"move the header to the top, or leave an empty row above it", h.previousRow.number, h.number)
}

func (h *header) findIDColumn() int {
	if h.hasField(idField) {
		return slices.Index(h.fields, idField)
	}
	return slices.Index(h.fields, nameField) // ThingsBoard identifies devices by name
}

func (h *header) describeColumn(column int) string {
	if column >= len(h.cells) || h.cells[column] == "" {
		return "column " + formatColumnName(column)
	}
	return fmt.Sprintf("column %s (%.128q)", formatColumnName(column), h.cells[column])
}
