package cluster

import (
	"cmp"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/status"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

// statusAggregator implements status.Provider for all nodes together.
type statusAggregator struct {
	*member
	localStatus status.Provider
	multiplexer *transport.Multiplexer
	ownership   *ownership
	links       *linkResolver
	keys        *registry.Keys

	diagnosisRequests    *bus.Endpoint[wire.DeviceID, wire.DeviceStatus]
	statusRequests       *bus.Endpoint[wire.StatusQuery, wire.NodeStatus]
	unsubscribedRequests *bus.Endpoint[wire.IDRange, []string]
}

func newStatusAggregator(m *member, local Components, ownership *ownership, links *linkResolver) *statusAggregator {
	a := &statusAggregator{
		member: m, localStatus: local.Status, multiplexer: local.Multiplexer, ownership: ownership, links: links,
		keys: local.Keys,
	}
	a.diagnosisRequests = bus.NewQueryEndpoint(m.bus, wire.EndpointDiagnoseDevice, a.handleDiagnose)
	a.statusRequests = bus.NewQueryEndpoint(m.bus, wire.EndpointGetStatus, a.handleGetStatus)
	a.unsubscribedRequests = bus.NewQueryEndpoint(m.bus, wire.EndpointListUnsubscribed, a.handleListUnsubscribed)
	return a
}

func (a *statusAggregator) handleDiagnose(_ string, device wire.DeviceID) wire.DeviceStatus {
	return wire.FromDeviceStatus(a.localStatus.Diagnose(device.ID))
}

func (a *statusAggregator) handleGetStatus(_ string, query wire.StatusQuery) wire.NodeStatus {
	scope := wire.ToDeviceScope(query)
	scope.Index = a.keys.LabelIndex()
	return wire.NodeStatus{
		Status:         wire.FromStatus(a.localStatus.Status(scope)),
		ConnectedCount: a.ownership.countLocalLinks(scope),
	}
}

func (a *statusAggregator) handleListUnsubscribed(_ string, idRange wire.IDRange) []string {
	ids, _ := a.localStatus.ListUnsubscribed(idRange.After, idRange.MaxCount) // a node lists them from memory
	return ids
}

func (a *statusAggregator) IsDraining() bool { return a.localStatus.IsDraining() }

func (a *statusAggregator) GetProblems(devices []string) ([]transport.Problem, error) {
	if a.IsDraining() {
		return status.MarkAllUnavailable(devices), nil
	}
	presences, err := a.lease.ReadPresence(devices)
	if err != nil {
		return nil, err
	}
	view := a.lease.View()
	problems := make([]transport.Problem, len(devices))
	for i, device := range devices {
		problems[i], _ = a.classifyPresence(device, presences[i], view)
	}
	return problems, nil
}

// classifyPresence returns the device's problem, and the error that a call to it would fail with.
func (a *statusAggregator) classifyPresence(
	device string, presence lease.Presence, view *lease.View,
) (transport.Problem, error) {
	_, err := a.links.resolveUnfenced(device, devicePresence{Presence: presence}, view)
	switch {
	case err == nil && view.IsDraining(presence.Node):
		return transport.Unavailable, rpc.ErrShuttingDown
	case err == nil:
		return transport.NoProblem, nil
	case apierror.AsError(err).Code != apierror.DeviceOffline:
		return transport.Unavailable, err
	case presence.Node == "" || presence.Node == a.nodeID:
		return a.multiplexer.GetProblem(device), err
	case presence.IsUnsubscribed && view.IsClaimValid(presence.Claim):
		return transport.NotSubscribed, err
	}
	return transport.Disconnected, err
}

// classifyDevice is classifyPresence with the presence that Redis has now.
func (a *statusAggregator) classifyDevice(device string) (transport.Problem, error) {
	presences, err := a.lease.ReadPresence([]string{device})
	if err != nil {
		return transport.Unavailable, err
	}
	return a.classifyPresence(device, presences[0], a.lease.View())
}

var errUnsubscribedTimeout = apierror.Errorf(apierror.Unavailable,
	"a node did not list its unsubscribed devices within %v; retry later", bus.RequestTimeout)

func (a *statusAggregator) ListUnsubscribed(after string, maxCount int) ([]string, error) {
	pages, timedOut := a.unsubscribedRequests.RequestAll(a.peers(), wire.IDRange{After: after, MaxCount: maxCount})
	if timedOut {
		return nil, errUnsubscribedTimeout
	}
	localPage, err := a.localStatus.ListUnsubscribed(after, maxCount)
	return status.SortAndTruncate(slices.Concat(append(pages, localPage)...), maxCount), err
}

func (a *statusAggregator) Diagnose(device string) (merged status.DeviceStatus) {
	responses, _ := a.diagnosisRequests.RequestAll(a.peers(), wire.DeviceID{ID: device})
	nodeStatuses := append(wire.ConvertSlice(responses, wire.ToDeviceStatus), a.localStatus.Diagnose(device))
	var diagnoses []transport.Diagnosis
	for _, nodeStatus := range nodeStatuses {
		merged.InFlight += nodeStatus.InFlight
		merged.Limit = max(merged.Limit, nodeStatus.Limit)
		merged.Waiting += nodeStatus.Waiting
		diagnoses = append(diagnoses, nodeStatus.Diagnosis)
	}
	merged.Diagnosis = transport.MergeDiagnoses(diagnoses...)
	hasConnection := merged.Protocol != "" // then IsShuttingDown is from the node that has it
	if a.IsDraining() || (hasConnection && merged.IsShuttingDown) {
		merged.SetShuttingDown()
		return merged
	}
	problem, offlineErr := a.classifyDevice(device)
	merged.Problem = problem
	merged.Online = problem == transport.NoProblem
	merged.Detail = ""
	if !merged.Online {
		merged.Detail = offlineErr.Error()
	}
	return merged
}

func (a *statusAggregator) Status(scope auth.DeviceScope) status.Status {
	responses, _ := a.statusRequests.RequestAll(a.peers(), wire.FromDeviceScope(scope))
	sum := a.localStatus.Status(scope)
	nodes := []status.Status{sum}
	for _, response := range responses {
		peer := wire.ToStatus(response.Status)
		sum.InFlight += peer.InFlight
		sum.Waiting += peer.Waiting
		sum.Pending += peer.Pending
		sum.Bytes += peer.Bytes
		sum.DevicesOnline += response.ConnectedCount
		if sum.Totals != nil && peer.Totals != nil {
			sum.Totals.Add(peer.Totals)
		}
		nodes = append(nodes, peer)
	}
	for i := range nodes {
		nodes[i].Totals = nil
	}
	slices.SortFunc(nodes, func(x, y status.Status) int { return cmp.Compare(x.Node, y.Node) })
	sum.Nodes = nodes
	return sum
}

func (a *statusAggregator) Ready() error {
	if err := a.lease.View().Err(); err != nil {
		return err
	}
	return a.localStatus.Ready()
}
