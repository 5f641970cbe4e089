// Package setting fills a struct from name and text pairs, so that a value is parsed and validated identically in a
// file, an environment variable, a flag or a request.
//
// A field's name is its json tag, joined by dots to those of the structs around
// it. Numbers and durations may not be negative. Further tags:
//
//	min:"1"        the minimum value
//	unit:"bytes"   also accepts sizes such as 64MiB
//	oneof:"a b"    the only values allowed
package setting

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/twoway/twoway/internal/base/suggest"
)

// FieldSet gives access by name to the fields of one struct.
type FieldSet struct {
	names  []string
	fields map[string]field
}

type field struct {
	value reflect.Value
	tag   reflect.StructTag
}

// NewFieldSet lists the settings in the struct that target points to.
func NewFieldSet[T any](target *T) *FieldSet {
	s := &FieldSet{fields: map[string]field{}}
	s.addFields("", reflect.ValueOf(target).Elem())
	return s
}

func (s *FieldSet) addFields(prefix string, group reflect.Value) {
	for declared, value := range group.Fields() {
		name := declared.Tag.Get("json")
		switch {
		case name == "-":
		case declared.Anonymous:
			s.addFields(prefix, value)
		case value.Kind() == reflect.Struct:
			s.addFields(prefix+name+".", value)
		default:
			s.names = append(s.names, prefix+name)
			s.fields[prefix+name] = field{value, declared.Tag}
		}
	}
}

// Names lists the settings in the order declared.
func (s *FieldSet) Names() []string { return s.names }

// Check returns an error that suggests the nearest name if there is no such setting.
func (s *FieldSet) Check(name string) error {
	if _, ok := s.fields[name]; !ok {
		return suggest.NewUnknownNameError("setting", name, s.names)
	}
	return nil
}

// IsList reports whether the named setting takes several values.
func (s *FieldSet) IsList(name string) bool { return s.fields[name].value.Kind() == reflect.Slice }

// Clear sets the named setting, which must exist, to its type's zero value.
func (s *FieldSet) Clear(name string) { s.fields[name].value.SetZero() }

// Set parses text into the named setting, or adds it to a list.
func (s *FieldSet) Set(name, text string) error {
	if err := s.Check(name); err != nil {
		return err
	}
	if err := s.fields[name].set(text); err != nil {
		return fmt.Errorf("%s: %.80q %w", name, text, err)
	}
	return nil
}

func (f field) set(text string) error {
	if choices := strings.Fields(f.tag.Get("oneof")); len(choices) > 0 && !slices.Contains(choices, text) {
		return fmt.Errorf("is not one of %s", strings.Join(choices, ", "))
	}
	switch target := f.value.Addr().Interface().(type) {
	case *string:
		*target = text
	case *[]string:
		*target = append(*target, text)
	case *[]netip.Prefix:
		return appendNetworks(target, text)
	case *bool:
		value, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("is not true or false")
		}
		*target = value
	case *int, *int64:
		n, err := f.parseInt(text)
		if err != nil {
			return err
		}
		f.value.SetInt(n)
	case *float64:
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || !(n >= 0) || math.IsInf(n, 0) {
			return errors.New("is not a number of 0 or more")
		}
		*target = n
	case *time.Duration:
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 {
			return errors.New("is not a positive duration with a unit, such as 500ms or 30s")
		}
		*target = d
	default:
		panic(fmt.Sprintf("setting: no parser for %T", target))
	}
	return nil
}

func (f field) parseInt(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		if f.tag.Get("unit") != "bytes" {
			return 0, errors.New("is not a whole number")
		}
		size, err := humanize.ParseBytes(text)
		// humanize drops commas, which would read a German 1,5MiB as 15 MiB.
		if err != nil || size > math.MaxInt64 || strings.Contains(text, ",") {
			return 0, errors.New("is not a size such as 65536, 64KiB or 1.5MiB")
		}
		n = int64(size)
	}
	if f.value.OverflowInt(n) {
		return 0, fmt.Errorf("is over the maximum of %d on this machine", math.MaxInt)
	}
	if minValue, _ := strconv.Atoi(f.tag.Get("min")); n < int64(minValue) {
		return 0, fmt.Errorf("is below the minimum of %d", minValue)
	}
	return n, nil
}
