// Package status reports the presence of devices and the load of nodes.
package status

import (
	"cmp"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

// Provider reports on a single node, or on a whole cluster.
type Provider interface {
	// GetProblems returns, for each device, the reason that it is offline, or NoProblem.
	GetProblems(devices []string) ([]transport.Problem, error)
	// ListUnsubscribed returns up to maxCount ids, greater than after, of devices with a connection that is not
	// subscribed to commands. It avoids a scan of all devices, but some may be online through another connection.
	ListUnsubscribed(after string, maxCount int) ([]string, error)
	Diagnose(device string) DeviceStatus
	Status(scope auth.DeviceScope) Status
	// Ready returns nil while the node can serve calls.
	Ready() error
	// IsDraining reports whether the node is shutting down.
	IsDraining() bool
}

// DeviceStatus is a device's diagnosis, with its load.
type DeviceStatus struct {
	transport.Diagnosis
	InFlight int  `json:"inFlight"`
	Limit    int  `json:"limit,omitzero"` // on InFlight; 0 while the device has no calls
	Waiting  int  `json:"waiting"`
	Queued   *int `json:"queued,omitzero"` // from a QueuedCounter; a Provider does not set it
}

// SetShuttingDown marks the device as unreachable, because the node that would send its commands accepts none.
func (s *DeviceStatus) SetShuttingDown() {
	s.IsShuttingDown = true
	s.Online = false
	s.Problem = transport.Unavailable
	s.Detail = rpc.ErrShuttingDown.Detail
}

// MarkAllUnavailable is the result of Provider.GetProblems on a node that is shutting down.
func MarkAllUnavailable(devices []string) []transport.Problem {
	return slices.Repeat([]transport.Problem{transport.Unavailable}, len(devices))
}

// Status is the load of a node or, with Nodes, of a whole cluster.
type Status struct {
	rpc.Status
	Queued        *int            `json:"queued,omitzero"` // as in DeviceStatus
	DevicesOnline int             `json:"devicesOnline"`
	Node          string          `json:"node"`
	Totals        *metrics.Totals `json:"totals,omitzero"` // hidden from a key that covers only some devices
	Nodes         []Status        `json:"nodes,omitzero"`
}

// Node is the Provider for a single node.
type Node struct {
	Name       string
	RPC        *rpc.Service
	Transports *transport.Multiplexer
	Metrics    *metrics.Metrics
}

// IsDraining implements Provider.
func (n *Node) IsDraining() bool { return n.RPC.Ready() != nil }

// GetProblems implements Provider.
func (n *Node) GetProblems(devices []string) ([]transport.Problem, error) {
	if n.IsDraining() {
		return MarkAllUnavailable(devices), nil
	}
	problems := make([]transport.Problem, len(devices))
	for i, device := range devices {
		problems[i] = n.Transports.GetProblem(device)
	}
	return problems, nil
}

// ListUnsubscribed implements Provider.
func (n *Node) ListUnsubscribed(after string, maxCount int) ([]string, error) {
	ids := slices.DeleteFunc(n.Transports.ListUnsubscribed(), func(id string) bool { return id <= after })
	return SortAndTruncate(ids, maxCount), nil
}

// SortAndTruncate sorts ids, and returns the first maxCount distinct ones.
func SortAndTruncate(ids []string, maxCount int) []string {
	slices.Sort(ids)
	ids = slices.Compact(ids)
	return ids[:min(len(ids), maxCount)]
}

// Diagnose implements Provider.
func (n *Node) Diagnose(device string) DeviceStatus {
	usage := n.RPC.DeviceUsage(device)
	status := DeviceStatus{
		Diagnosis: n.Transports.Diagnose(device), InFlight: usage.InFlight, Limit: usage.Limit, Waiting: usage.Waiting,
	}
	if n.IsDraining() {
		status.SetShuttingDown()
	}
	return status
}

// Status implements Provider.
func (n *Node) Status(scope auth.DeviceScope) Status {
	status := Status{Status: n.RPC.Status(), DevicesOnline: n.Transports.CountOnline(scope), Node: n.Name}
	if scope.AllowsAll() {
		status.Totals = n.Metrics.Totals()
	}
	return status
}

// Ready implements Provider.
func (n *Node) Ready() error { return cmp.Or(n.RPC.Ready(), n.Transports.Ready()) }
