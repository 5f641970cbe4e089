// Package suggest finds the valid name that is nearest to a mistyped one.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxNameLength bounds the edit distance computation and the echoed text for an untrusted name.
const maxNameLength = 80

// FindNearest returns the element of valid with the smallest case-insensitive edit distance from name. valid must not
// be empty.
func FindNearest(name string, valid []string) (nearest string, edits int) {
	distance := func(candidate string) int {
		return levenshtein.ComputeDistance(strings.ToLower(truncateName(name)), strings.ToLower(candidate))
	}
	nearest = slices.MinFunc(valid, func(a, b string) int { return distance(a) - distance(b) })
	return nearest, distance(nearest)
}

// NewUnknownNameError returns an error for an unknown name of the given kind, with the nearest valid name.
func NewUnknownNameError(kind, name string, valid []string) error {
	if len(valid) == 0 {
		return fmt.Errorf("unknown %s %q; none is taken here", kind, truncateName(name))
	}
	nearest, _ := FindNearest(name, valid)
	return fmt.Errorf("unknown %s %q; the nearest valid name is %q", kind, truncateName(name), nearest)
}

func truncateName(name string) string { return name[:min(len(name), maxNameLength)] }
