//go:build unix

package preauth

import (
	"math"
	"syscall"
)

// MaxConnectionsForFileLimit returns the number of MQTT connections that leaves a tenth of RLIMIT_NOFILE for HTTP
// callers and the database.
func MaxConnectionsForFileLimit() int {
	const minReserved = 64
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt
	}
	files := int(min(limit.Cur, math.MaxInt32))
	return max(1, files-max(minReserved, files/10))
}
