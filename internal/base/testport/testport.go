// Package testport selects loopback ports for servers that tests start as processes.
package testport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// The range is below the ephemeral ports. One of those could be taken by an outgoing connection before the server has
// bound it, or while the server restarts.
const firstPort, portCount = 12000, 20000

var (
	startOffset = rand.Int64N(portCount) // separates the test processes that run together
	usedCount   atomic.Int64
)

// Select returns a port that is free, and that this process has not selected recently.
func Select() int {
	var err error
	for range portCount {
		port := int(firstPort + (startOffset+usedCount.Add(1))%portCount)
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			_ = listener.Close()
			return port
		}
	}
	panic(err)
}

// SelectAddress is Select with the host.
func SelectAddress() string { return fmt.Sprint("127.0.0.1:", Select()) }
