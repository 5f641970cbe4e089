package devicecsv

import (
	"errors"
	"io"
	"slices"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

// ReadIDs returns the device ids of a file that has one on each line, or of CSV with a column id or device. Its errors
// name the row.
func ReadIDs(file []byte) ([]string, error) {
	text, err := DecodeText(file)
	if err != nil {
		return nil, err
	}
	doc, err := decodeDocument(slices.Concat(text, []byte("\n"))) // a list may be a single line
	if err != nil {
		return nil, err
	}
	h, err := doc.findIDHeader()
	if err != nil {
		return nil, err
	}
	var ids []string
	for rows := doc.newRowReader(h.separator); ; {
		current, err := rows.readRow()
		switch {
		case errors.Is(err, io.EOF) && len(ids) == 0:
			return nil, apierror.Invalidf("the file has no device ids")
		case errors.Is(err, io.EOF):
			return ids, nil
		case current.number < h.number: // a title row above the header
		case err != nil:
			return nil, err
		case slices.Equal(current.cells, h.cells): // the header, which concatenated files repeat
		default:
			id, err := h.readID(current)
			if err != nil {
				return nil, apierror.Invalidf("row %d: %v", current.number, err)
			}
			ids = append(ids, id)
		}
	}
}

// findIDField is findField, and also accepts the header of a job's results.
func findIDField(title string) *field {
	if normalizeHeader(title) == "device" {
		return idField
	}
	return findField(title)
}

// findIDHeader returns a header without cells, in row 0, for a plain list.
func (doc *document) findIDHeader() (*header, error) {
	h, err := doc.findHeader(findIDField)
	switch {
	case h == nil:
		return &header{separator: doc.findFirstSeparator(), fields: []*field{idField}}, nil
	case err == nil && h.countFilledCells() == 1 && h.previousRow.number == h.number-1 && h.number > 1:
		// With one column, a title cannot be distinguished from an id.
		return nil, h.newMisplacedError()
	}
	return h, err
}

// findFirstSeparator returns the separator that splits the first row, in case a spreadsheet has saved empty columns.
func (doc *document) findFirstSeparator() rune {
	for _, separator := range doc.separators {
		first, err := doc.newRowReader(separator).readRow()
		if err == nil && len(first.cells) > 1 {
			return separator
		}
	}
	return rune(doc.separators[0])
}

func (h *header) readID(current row) (string, error) {
	extra := row{cells: current.cells[min(len(h.fields), len(current.cells)):]}
	if extra.countFilledCells() > 0 {
		return "", errors.New("there are more cells than expected; put one id on each line, " +
			"or add a header that names each column, one of them id")
	}
	var cell string
	if column := h.findIDColumn(); column < len(current.cells) {
		cell = current.cells[column]
	}
	id, err := unescapeCell(cell)
	if err != nil {
		return "", err
	}
	return id, registry.CheckID(id)
}
