//go:build !unix

package preauth

import "math"

// MaxConnectionsForFileLimit returns math.MaxInt on systems without a limit on open files.
func MaxConnectionsForFileLimit() int { return math.MaxInt }
