// Package jsondecode decodes request bodies strictly. Member values are returned as their original bytes, so that
// params reach a device unmodified. Errors name the field, or the line and column.
package jsondecode

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/suggest"
)

// Reader decodes one body. Each of its errors is, or wraps, an *apierror.Error.
type Reader struct {
	body       []byte
	maxNesting int
	source     bytes.Buffer // the decoder reads a bytes.Buffer without copying
	decoder    jsontext.Decoder
}

var (
	readerPool = sync.Pool{New: func() any { return new(Reader) }}
	// RFC 8259 allows duplicate names and unpaired surrogate escapes, and a device may depend on them. Read validates the
	// raw bytes as UTF-8.
	decoderOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// ErrEmpty is the error for a body that holds nothing but white space.
var ErrEmpty = apierror.Invalidf("the body is empty; send a JSON object")

// Read calls walk with a Reader for body, and returns an error if walk leaves input unread.
func Read(body []byte, maxNesting int, walk func(*Reader) error) error {
	r := readerPool.Get().(*Reader)
	defer func() {
		r.reset(nil)
		readerPool.Put(r)
	}()
	r.maxNesting = maxNesting
	r.reset(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if !utf8.Valid(r.body) {
		return r.newErrorAt(findInvalidUTF8(r.body), "the body is not UTF-8; save or send it in that encoding")
	}
	if !r.More() {
		return ErrEmpty
	}
	if err := walk(r); err != nil {
		return err
	}
	if r.More() {
		return r.newErrorAt(r.nextTokenOffset(), "there is more text after the JSON value")
	}
	return nil
}

func (r *Reader) reset(body []byte) {
	r.body = body
	r.source = *bytes.NewBuffer(body)
	r.decoder.Reset(&r.source, decoderOptions...)
}

func findInvalidUTF8(text []byte) (offset int) {
	for {
		char, size := utf8.DecodeRune(text[offset:])
		if char == utf8.RuneError && size <= 1 {
			return offset
		}
		offset += size
	}
}

// nextTokenOffset returns the offset of the next byte that is not white space.
func (r *Reader) nextTokenOffset() int {
	return len(r.body) - len(bytes.TrimLeft(r.body[r.decoder.InputOffset():], " \t\r\n"))
}

// More reports whether unread input remains.
func (r *Reader) More() bool { return r.nextTokenOffset() < len(r.body) }

// Offset returns the offset of the next value, for use with Line.
func (r *Reader) Offset() int {
	return len(r.body) - len(bytes.TrimLeft(r.body[r.nextTokenOffset():], ", \t\r\n"))
}

// Line returns the 1-based line number of offset.
func (r *Reader) Line(offset int) int { return 1 + bytes.Count(r.body[:offset], []byte{'\n'}) }

// ReadOneOrMany calls visit once if an object comes next, and once for each element if an array does.
func (r *Reader) ReadOneOrMany(visit func() error) error {
	if r.decoder.PeekKind() != '[' {
		return visit()
	}
	return r.readElements(']', visit)
}

func (r *Reader) readElements(closing jsontext.Kind, visit func() error) error {
	if _, err := r.decoder.ReadToken(); err != nil {
		return r.newSyntaxError(err)
	}
	for r.decoder.PeekKind() != closing {
		if err := visit(); err != nil {
			return err
		}
	}
	_, err := r.decoder.ReadToken()
	return r.newSyntaxError(err)
}

// ReadObject calls visit for each member of the next value. A name outside knownNames is rejected, unless knownNames is
// nil. An error from visit is prefixed with the member's name.
func (r *Reader) ReadObject(knownNames []string, visit func(name string, value Value) error) error {
	if r.decoder.PeekKind() != '{' {
		value, err := r.readValue()
		if err != nil {
			return err
		}
		return r.newErrorAt(int(r.decoder.InputOffset())-len(value), "a JSON object is needed here")
	}
	names := memberNames{knownNames: knownNames}
	return r.readElements('}', func() error {
		quoted, err := r.readValue()
		if err != nil {
			return err
		}
		name, err := names.add(quoted)
		if err != nil {
			return apierror.Invalidf("%v", err)
		}
		value, err := r.readValue()
		if err != nil {
			return err
		}
		if value.ExceedsDepth(r.maxNesting) {
			return apierror.Errorf(apierror.TooLarge, "%.80s is nested more than %d levels deep (sizes.nesting)",
				name, r.maxNesting)
		}
		return wrapFieldError(name, visit(name, value))
	})
}

func wrapFieldError(name string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*apierror.Error](err); ok {
		return apierror.Errorf(inner.Code, "%.80s: %s", name, inner.Detail)
	}
	return apierror.Invalidf("%.80s %v", name, err)
}

func (r *Reader) readValue() (Value, error) {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return nil, r.newSyntaxError(err)
	}
	end := int(r.decoder.InputOffset())
	return r.body[end-len(value) : end : end], nil
}

// memberNames detects unknown and duplicate member names. A duplicate is rejected because its value is ambiguous.
type memberNames struct {
	knownNames []string
	seenKnown  uint64
	seen       map[string]bool
}

func (n *memberNames) add(quoted Value) (name string, err error) {
	text, err := quoted.unquote()
	if err != nil {
		return "", errors.New("a field's name has an unpaired \\u escape")
	}
	var repeated bool
	if i := slices.IndexFunc(n.knownNames, func(known string) bool { return known == string(text) }); i >= 0 {
		name = n.knownNames[i]
		repeated = n.seenKnown&(1<<i) != 0
		n.seenKnown |= 1 << i
	} else if n.knownNames != nil {
		return "", suggest.NewUnknownNameError("field", string(text), n.knownNames)
	} else {
		if n.seen == nil {
			n.seen = map[string]bool{}
		}
		name = string(text)
		repeated = n.seen[name]
		n.seen[name] = true
	}
	if repeated {
		return "", fmt.Errorf("the field %.80q is given twice", name)
	}
	return name, nil
}

func (r *Reader) newSyntaxError(err error) error {
	if err == nil {
		return nil
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok || errors.Is(err, io.ErrUnexpectedEOF):
		return r.newErrorAt(len(r.body), "the JSON ends too early")
	case Value(r.body[:min(int(syntax.ByteOffset), len(r.body))]).ExceedsDepth(r.maxNesting + 2):
		// The decoder failed at its own nesting limit.
		return apierror.Errorf(apierror.TooLarge, "the body is nested more than %d levels deep (sizes.nesting)", r.maxNesting)
	}
	return r.newErrorAt(int(syntax.ByteOffset), fmt.Sprintf("the body is not JSON: %.200v", syntax.Err))
}

func (r *Reader) newErrorAt(offset int, detail string) error {
	before := r.body[:min(offset, len(r.body))]
	column := 1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:])
	return PositionError{apierror.Invalidf("line %d, column %d: %s", r.Line(len(before)), column, detail)}
}

// A PositionError has a message that starts with its line and column in the body.
type PositionError struct{ cause error }

func (e PositionError) Error() string { return e.cause.Error() }
func (e PositionError) Unwrap() error { return e.cause }
