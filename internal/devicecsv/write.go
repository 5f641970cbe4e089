package devicecsv

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/registry"
)

// RowWriter writes an export whose cells a spreadsheet does not evaluate. It ignores write errors, which the underlying
// io.Writer must report.
type RowWriter struct {
	output io.Writer
	csv    *csv.Writer
}

// NewRowWriter writes header without escaping it.
func NewRowWriter(output io.Writer, header []string) *RowWriter {
	w := &RowWriter{output: output, csv: csv.NewWriter(output)}
	w.csv.UseCRLF = true
	_, _ = io.WriteString(output, "\uFEFF") // Excel needs the byte order mark to detect UTF-8
	_ = w.csv.Write(header)
	return w
}

// WriteRow escapes cells in place, and writes them.
func (w *RowWriter) WriteRow(cells []string) {
	escapeCells(cells)
	_ = w.csv.Write(cells)
}

// escapeCells leaves an empty cell empty.
func escapeCells(cells []string) {
	for column, cell := range cells {
		if cell != "" {
			cells[column] = escapeCell(cell)
		}
	}
}

// Writer writes an export of devices.
type Writer struct {
	*RowWriter
	fields       []*field
	labelColumns map[string]int // column index by label name
	cells        []string
}

// NewWriter writes the header, with a column for each of these labels, and the column disabled if hasDisabled is set.
func NewWriter(output io.Writer, labels []string, hasDisabled bool) *Writer {
	w := &Writer{fields: exportedFields, labelColumns: map[string]int{}}
	if hasDisabled {
		w.fields = append(slices.Clip(w.fields), disabledField)
	}
	for _, f := range w.fields {
		w.cells = append(w.cells, f.name)
	}
	for _, label := range labels {
		w.labelColumns[label] = len(w.cells)
		w.cells = append(w.cells, registry.LabelField+escapeCell(label))
	}
	w.RowWriter = NewRowWriter(output, w.cells)
	return w
}

// Write adds a device. It fails if the device has a label that the header lacks.
func (w *Writer) Write(d *registry.Device) error {
	clear(w.cells)
	for column, f := range w.fields {
		w.cells[column] = f.get(d)
	}
	escapeCells(w.cells)
	for label, value := range d.Labels {
		column, ok := w.labelColumns[label]
		if !ok {
			return fmt.Errorf("device %s got a new label meanwhile", d.ID)
		}
		w.cells[column] = escapeCell(value)
	}
	_ = w.csv.Write(w.cells)
	return nil
}

// End flushes the file. If exportErr is not nil, it appends the error after an unclosed quote, so that Read rejects the
// incomplete file.
func (w *RowWriter) End(exportErr error) {
	w.csv.Flush()
	if exportErr != nil {
		_, _ = io.WriteString(w.output, `"THE EXPORT BROKE OFF HERE: `+strings.ReplaceAll(exportErr.Error(), `"`, "'"))
	}
}

// FormatTokens returns a CSV file of device ids and tokens. For scripts, it has LF line endings and no byte order mark.
func FormatTokens(tokensByID map[string]string) []byte {
	rows := [][]string{{idField.name, tokenField.name}}
	for _, id := range slices.Sorted(maps.Keys(tokensByID)) {
		rows = append(rows, []string{escapeCell(id), escapeCell(tokensByID[id])})
	}
	var file bytes.Buffer
	_ = csv.NewWriter(&file).WriteAll(rows) // writes to a bytes.Buffer cannot fail
	return file.Bytes()
}
