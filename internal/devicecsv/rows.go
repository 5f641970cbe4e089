package devicecsv

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/twoway/twoway/internal/base/apierror"
)

// maxLineLength bounds the memory that splitting one row takes.
const maxLineLength = 1 << 20

var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([,;\t|])"?[,;\t ]*\r?\n`)

// A document is a file decoded to UTF-8, with \n or \r\n line endings.
type document struct {
	text       []byte
	separators string // the candidate separators
	// isRecoded is set if the file was not valid UTF-8. Only then does U+FFFD indicate undecodable bytes.
	isRecoded bool
}

// DecodeText removes a byte order mark, and converts UTF-16 that has one to UTF-8. It does not copy other text.
func DecodeText(file []byte) ([]byte, error) {
	if !bytes.HasPrefix(file, []byte("\xff\xfe")) && !bytes.HasPrefix(file, []byte("\xfe\xff")) {
		return bytes.TrimPrefix(file, []byte("\uFEFF")), nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, apierror.Invalidf("the file cannot be read as text: %v", err)
	}
	return text, nil
}

func decodeDocument(file []byte) (*document, error) {
	text, err := DecodeText(file)
	if err != nil {
		return nil, err
	}
	// The CSV reader accepts \r\n, so a file is copied only if it has a lone \r.
	if bytes.Count(text, []byte("\r")) > bytes.Count(text, []byte("\r\n")) {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	doc := &document{text: text, separators: ",;\t", isRecoded: !utf8.Valid(file)}
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return nil, apierror.Invalidf("the file is empty")
	case !bytes.Contains(text, []byte("\n")) && !bytes.ContainsRune(text, 0):
		return nil, apierror.Invalidf("the body is one line, so it is neither a JSON object or array " +
			"nor CSV with a header and rows; " +
			"curl -d drops a file's line breaks, so send it with --data-binary @devices.csv")
	}
	// A spreadsheet hides the sep= line, so it has no row number.
	if found := separatorLine.FindSubmatch(text); found != nil {
		doc.text = text[len(found[0]):]
		doc.separators = string(found[1])
	}
	number := 0
	for line := range bytes.Lines(doc.text) {
		number++
		if len(line) > maxLineLength {
			return nil, apierror.Invalidf("row %d is longer than %d bytes", number, maxLineLength)
		}
	}
	return doc, nil
}

// A row has at least one cell that is not blank.
type row struct {
	number int      // as a spreadsheet shows it
	cells  []string // trimmed
}

func (r *row) countFilledCells() (count int) {
	for _, cell := range r.cells {
		if cell != "" {
			count++
		}
	}
	return count
}

type rowReader struct {
	*document
	csv              *csv.Reader
	embeddedNewlines int // the number of line breaks inside cells so far
}

func (doc *document) newRowReader(separator rune) *rowReader {
	reader := csv.NewReader(bytes.NewReader(doc.text))
	// LazyQuotes stays off, because an unclosed quote would otherwise consume all following rows.
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = separator != '\t'
	return &rowReader{document: doc, csv: reader}
}

// readRow returns the next non-empty row, or io.EOF. After any other error, the row's number is set and reading can
// continue.
func (r *rowReader) readRow() (row, error) {
	for {
		cells, err := r.csv.Read()
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			number := parseErr.StartLine - r.embeddedNewlines
			return row{number: number}, r.newQuoteError(parseErr, number, len(cells))
		} else if err != nil {
			return row{}, io.EOF // a bytes.Reader has no other errors
		}
		line, _ := r.csv.FieldPos(0)
		current := row{line - r.embeddedNewlines, cells}
		for i, cell := range cells {
			r.embeddedNewlines += strings.Count(cell, "\n")
			cells[i] = strings.TrimSpace(cell)
			if r.isBinary(cell) && err == nil {
				err = newEncodingError(current.number, i)
			}
		}
		if current.countFilledCells() > 0 {
			return current, err
		}
	}
}

func (r *rowReader) newQuoteError(parseErr *csv.ParseError, row, column int) error {
	if errors.Is(parseErr, csv.ErrBareQuote) {
		return apierror.Invalidf(`row %d, column %s: a cell that holds a quote must be in quotes, with its own doubled, `+
			`as in "5"" pipe"`, row, formatColumnName(column))
	}
	return apierror.Invalidf("row %d, column %s: the cell's opening quote is not closed right before a separator or "+
		"the end of a row; is the file cut off?", row, formatColumnName(column))
}

func (doc *document) isBinary(text string) bool {
	return strings.ContainsRune(text, 0) || (doc.isRecoded && strings.ContainsRune(text, utf8.RuneError))
}

func newEncodingError(row, column int) error {
	return apierror.Invalidf(`row %d, column %s: these bytes are not valid text; `+
		`in the spreadsheet, save the file as "CSV UTF-8"`, row, formatColumnName(column))
}

// formatColumnName names a column as a spreadsheet does: A to Z, then AA.
func formatColumnName(column int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	last := alphabet[column%len(alphabet):][:1]
	if column < len(alphabet) {
		return last
	}
	return formatColumnName(column/len(alphabet)-1) + last
}
