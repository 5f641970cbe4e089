package hubexport

import (
	"encoding/json/jsontext"
	"fmt"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/twoway/twoway/internal/base/jsondecode"
	"github.com/twoway/twoway/internal/registry"
)

const (
	invalidTagWarning = "These tags were skipped, because a label's name has 1 to 128 bytes and no colon, its value " +
		"has at most 256 bytes, and neither has control characters"
	repeatedTagWarning = "These tags were skipped, because an earlier tag of the device gives the same label"
)

var excessTagWarning = fmt.Sprintf("These tags were skipped, because a device has at most %d labels",
	registry.MaxLabels)

// A tagConverter collects the labels of one device.
type tagConverter struct {
	deviceID string
	warnings *warningSet
	labels   map[string]*string
}

// convertTags returns the labels for tags, which may be nil. The name of a nested tag is its path, joined by periods.
// A value that is not a string becomes its JSON text.
func convertTags(tags jsondecode.Value, deviceID string, warnings *warningSet) (map[string]*string, error) {
	if tags == nil {
		return nil, nil
	}
	c := tagConverter{deviceID, warnings, map[string]*string{}}
	return c.labels, c.addTags("", tags)
}

func (c *tagConverter) addTags(prefix string, tags jsondecode.Value) error {
	return tags.VisitMembers(func(name string, value jsondecode.Value) error {
		path := norm.NFC.String(prefix + name)
		switch {
		case value.IsNull() || (prefix == "" && isMetadata(name)):
		case registry.CheckLabel(path, "") != nil: // which also bounds the recursion
			c.skipTag(invalidTagWarning, path)
		case value[0] == '{':
			return c.addTags(path+".", value)
		default:
			c.addLabel(path, value)
		}
		return nil
	})
}

func (c *tagConverter) addLabel(name string, value jsondecode.Value) {
	text, err := formatTagValue(value)
	switch {
	case err != nil || registry.CheckLabel(name, text) != nil:
		c.skipTag(invalidTagWarning, name)
	case c.labels[name] != nil:
		c.skipTag(repeatedTagWarning, name)
	case len(c.labels) == registry.MaxLabels:
		c.skipTag(excessTagWarning, name)
	default:
		c.labels[name] = &text
	}
}

func (c *tagConverter) skipTag(warning, name string) {
	c.warnings.addWarning(warning, c.deviceID+": "+name)
}

func formatTagValue(value jsondecode.Value) (string, error) {
	if value[0] != '[' {
		text, err := value.AsScalar()
		return norm.NFC.String(text), err
	}
	array := jsontext.Value(slices.Clone(value))
	err := array.Compact()
	return norm.NFC.String(string(array)), err
}
