package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// isTerminalControl reports whether r can move the cursor, start an escape sequence or reorder a line.
func isTerminalControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// escapeControls replaces terminal control characters with JSON escapes, so that single-line JSON stays equivalent.
func escapeControls(text string) string { return escapeControlsExcept(text, "") }

func escapeControlsExcept(text, allowed string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&safe, `\x%02x`, text[0])
		case isTerminalControl(r) && !strings.ContainsRune(allowed, r):
			fmt.Fprintf(&safe, `\u%04x`, r)
		default:
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}

// printData writes data to standard output. Control characters are escaped only for a terminal.
func printData(data []byte) error {
	if isTerminal(os.Stdout) {
		text := escapeControlsExcept(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n\t")
		data = []byte(strings.TrimSuffix(text, "\n") + "\n")
	}
	_, err := os.Stdout.Write(data)
	return err
}

// marshalJSONLine requires a value that cannot fail to encode, such as one decoded from JSON.
func marshalJSONLine[T any](value T) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return line.Bytes()
}

func printJSON[T any](value T) error { return printData(marshalJSONLine(value)) }

// printStderr writes an escaped line to standard error.
func printStderr(format string, args ...any) {
	fmt.Fprintln(os.Stderr, escapeControls(fmt.Sprintf(format, args...)))
}

// A table aligns its columns. Every cell is escaped.
type table struct {
	out     *bufio.Writer
	columns *tabwriter.Writer
}

func newTable() *table {
	out := bufio.NewWriter(os.Stdout)
	return &table{out, tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
}

func (t *table) addRow(cells ...string) {
	for i, cell := range cells {
		cells[i] = escapeControls(cell)
	}
	_, _ = fmt.Fprintln(t.columns, strings.Join(cells, "\t")) // flush reports write errors
}

// addField adds a row of name and value, unless value is empty.
func (t *table) addField(name, value string) {
	if value != "" {
		t.addRow(name, value)
	}
}

func (t *table) flush() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

// printValue prints value as JSON with --json, and otherwise the table that fillTable builds.
func printValue[T any](s *Session, value T, fillTable func(*table)) error {
	if s.isJSON {
		return printJSON(value)
	}
	t := newTable()
	fillTable(t)
	return t.flush()
}

// formatNonZero formats value, or returns "" for the zero value.
func formatNonZero[T comparable](value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprint(value)
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func formatLabels(labels map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name+":"+labels[name])
	}
	return strings.Join(pairs, " ")
}

func formatOnline(online bool) string {
	if online {
		return "online"
	}
	return "offline"
}

// joinNonEmpty joins the non-empty parts with spaces.
func joinNonEmpty(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// formatExcerpt truncates a large body for a list. --json prints the whole body.
func formatExcerpt(body []byte) string {
	const maxLength = 200
	if utf8.RuneCount(body) <= maxLength {
		return string(body)
	}
	return fmt.Sprintf("%.*s… (%d bytes)", maxLength, body, len(body))
}

// formatStreamedRow formats a row with fixed column widths, for output that is printed incrementally.
func formatStreamedRow(format string, cells ...any) []byte {
	return []byte(strings.TrimRight(escapeControls(fmt.Sprintf(format, cells...)), " ") + "\n")
}

// addPrefix returns "" for an empty text.
func addPrefix(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func (s *Session) printDeleted(name string, err error) error {
	if err != nil {
		return wrapChangeError(err)
	}
	return printValue(s, map[string]string{"deleted": name}, func(*table) { printStderr("Deleted %s.", name) })
}

func formatOptionalCount(count *int) string {
	if count == nil {
		return ""
	}
	return strconv.Itoa(*count)
}
