// Package devicecsv reads devices from CSV as spreadsheets save it, and writes them so that they read back unchanged.
package devicecsv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

// Import is a file of device changes. It holds the text, and parses the changes again for each iteration.
type Import struct {
	IgnoredColumns []string

	document  *document
	header    *header
	isIgnored []bool // by column
	idColumn  int
	hasTokens bool
}

// A parsedRow is a change and the number of its row.
type parsedRow struct {
	change
	number int
}

// Read checks the syntax of a whole file. Its errors name the row and the column.
func Read(file []byte) (*Import, error) {
	doc, err := decodeDocument(file)
	if err != nil {
		return nil, err
	}
	h, err := doc.findHeader(findField)
	if err != nil {
		return nil, err
	}
	in, err := newImport(doc, h)
	if err != nil {
		return nil, err
	}
	var last parsedRow
	rowCount := 0
	for current, err := range in.parseRows {
		if err != nil {
			return nil, err
		}
		last = current
		rowCount++
	}
	switch rowCount {
	case 0:
		return nil, apierror.Invalidf("there are no rows below the header in row %d", h.number)
	case 1:
		return in, nil
	}
	return in, checkLastRow(last)
}

// GetIDColumn returns the header of the column that holds the ids.
func (in *Import) GetIDColumn() string { return in.header.cells[in.idColumn] }

// Changes is an iterator over the file's changes.
func (in *Import) Changes(yield func(registry.DeviceChange, error) bool) {
	for current, err := range in.parseRows {
		if !yield(current.change, err) {
			return
		}
	}
}

// parseRows is an iterator that ends after its first error.
func (in *Import) parseRows(yield func(parsedRow, error) bool) {
	h := in.header
	for rows := in.document.newRowReader(h.separator); ; {
		current, err := rows.readRow()
		switch {
		case errors.Is(err, io.EOF):
			return
		case current.number < h.number: // a title row above the header
		case err != nil:
			yield(parsedRow{}, err)
			return
		case slices.Equal(current.cells, h.cells): // the header, which concatenated files repeat
		default:
			c, err := in.parseRow(current)
			if !yield(parsedRow{c, current.number}, err) || err != nil {
				return
			}
		}
	}
}

func newImport(doc *document, h *header) (*Import, error) {
	in := &Import{
		document: doc, header: h, isIgnored: make([]bool, len(h.fields)), idColumn: h.findIDColumn(),
		hasTokens: h.hasField(tokenField) || h.hasField(passwordField),
	}
	for column, f := range h.fields {
		if f != nil || h.cells[column] == "" {
			continue
		}
		// The import would generate tokens in place of this column's, and no device could authenticate.
		if !in.hasTokens && resemblesTokenHeader(h.cells[column]) {
			return nil, apierror.Invalidf("row %d, %s: the column is not known, but its header suggests that it holds "+
				"the tokens; rename it to token or, if it does not, add an empty token column or delete it",
				h.number, h.describeColumn(column))
		}
		in.ignoreColumn(column)
	}
	return in, nil
}

func (in *Import) ignoreColumn(column int) {
	if !in.isIgnored[column] {
		in.isIgnored[column] = true
		in.IgnoredColumns = append(in.IgnoredColumns, cmp.Or(in.header.cells[column], in.header.describeColumn(column)))
	}
}

func (in *Import) parseRow(current row) (change, error) {
	h := in.header
	c := change{NeedsToken: !in.hasTokens}
	for column, cell := range current.cells {
		switch {
		case cell == "":
		case column >= len(h.fields):
			return c, apierror.Invalidf(
				"row %d, %s: the row is longer than the header; a cell that holds %q must be in quotes",
				current.number, h.describeColumn(column), h.separator)
		case h.fields[column] == nil:
			in.ignoreColumn(column)
		default:
			value, err := unescapeCell(cell)
			if err == nil {
				err = h.fields[column].set(&c, value)
			}
			if err != nil {
				return c, apierror.Invalidf("row %d, %s: %v", current.number, h.describeColumn(column), err)
			}
			if column == in.idColumn {
				c.ID = value
			}
		}
	}
	if c.ID == "" {
		return c, apierror.Invalidf("row %d, %s: the id is missing; give one, or delete the row",
			current.number, h.describeColumn(in.idColumn))
	}
	return c, nil
}

// footer matches a totals row, or the closing fence of a table pasted from Markdown.
var footer = regexp.MustCompile("^(?i:(grand |sub)?totals?|sum|```):?$")

// checkLastRow rejects a footer row. A row with a token, or with a uuid as in an export, is always a device.
func checkLastRow(last parsedRow) error {
	if last.Token == nil && last.UUID == nil && footer.MatchString(last.ID) {
		return apierror.Invalidf("row %d: %q looks like the end of the table, not a device; "+
			"delete the row or, if it is a device, move it up", last.number, last.ID)
	}
	return nil
}

// AddErrorPosition adds the row and column to a *registry.ChangeError. Other errors are returned unchanged.
func (in *Import) AddErrorPosition(err error) error {
	changeErr, ok := errors.AsType[*registry.ChangeError](err)
	if !ok {
		return err
	}
	rowNumber, conflictingRowNumber := in.findRowNumbers(changeErr)
	var text strings.Builder
	fmt.Fprintf(&text, "row %d", rowNumber)
	if column := in.findColumn(changeErr.Field); column >= 0 {
		fmt.Fprintf(&text, ", %s", in.header.describeColumn(column))
	}
	fmt.Fprintf(&text, ", device %.128q: %s", changeErr.ID, changeErr.Reason)
	if conflictingRowNumber > 0 {
		fmt.Fprintf(&text, " in row %d", conflictingRowNumber)
	}
	return apierror.Errorf(changeErr.Code(), "%s", &text)
}

// findRowNumbers returns 0 for conflicting unless an earlier row has the conflicting id.
func (in *Import) findRowNumbers(changeErr *registry.ChangeError) (invalid, conflicting int) {
	index := 0
	for current, err := range in.parseRows {
		if err != nil || index == changeErr.Index {
			return current.number, conflicting
		}
		if current.ID == changeErr.ConflictingID {
			conflicting = current.number
		}
		index++
	}
	return 0, conflicting
}

func (in *Import) findColumn(name string) int {
	fields := in.header.fields
	switch {
	case name == idField.name:
		return in.idColumn
	case name == tokenField.name && in.header.hasField(tokenField) && in.header.hasField(passwordField):
		return -1 // ambiguous: either column may hold the token
	}
	return slices.IndexFunc(fields, func(f *field) bool { return f != nil && f.name == name })
}
