package setting

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Value returns a setting in a form that Set reads back: text, a list of it, a number or a boolean.
func (s *FieldSet) Value(name string) any {
	f := s.fields[name]
	switch value := f.value.Interface().(type) {
	case time.Duration:
		return value.String()
	case int, int64:
		size := strings.ReplaceAll(humanize.IBytes(uint64(f.value.Int())), " ", "")
		if exact, err := f.parseInt(size); err == nil && exact == f.value.Int() {
			return strings.Replace(size, ".0", "", 1)
		}
	}
	return f.value.Interface()
}

// IsZero reports whether a setting has its type's zero value.
func (s *FieldSet) IsZero(name string) bool { return s.fields[name].value.IsZero() }
