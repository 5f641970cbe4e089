package transport

import (
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/rpc"
)

// LocalTransport is a transport whose devices connect to this node. Its links are IDLinks.
type LocalTransport interface {
	Transport
	// CloseIfSuperseded ends a device's link, unless that is newer than since.
	CloseIfSuperseded(device string, since time.Time)
}

// SharedTransport is a transport through which every node of a cluster reaches the same devices.
type SharedTransport interface {
	Transport
	// SubscribeReplies makes this node receive a device's replies, until UnsubscribeReplies.
	SubscribeReplies(device string) error
	UnsubscribeReplies(device string)
}

// IDLink is a link that reports its device's IDKind, so that another node can generate the correlation ids.
type IDLink interface {
	rpc.Link
	IDs() IDKind
}

// LocalLink is Link for this node's own connections. It returns neither if they have no record of the device.
func (m *Multiplexer) LocalLink(device string) (rpc.Link, error) {
	return findFirstLink(m.localTransports, device)
}

// CloseIfSuperseded closes the device's link on this node unless it is newer than since, the time at which the device
// connected to another node. Call it under no lock.
func (m *Multiplexer) CloseIfSuperseded(device string, since time.Time) {
	for _, transport := range m.localTransports {
		transport.CloseIfSuperseded(device, since)
	}
}

// PresenceReporter shares the state of this node's connections with its peers.
type PresenceReporter interface {
	// Report is called, under no lock and before the presence event, whenever the result of LocalLink may have changed.
	// It may block. Calls for one device may overlap.
	Report(device string)
	// RunAsync runs a job that calls Report, without making its caller wait for peers.
	RunAsync(job func())
	// RunForPeers runs a job whose only effect is to inform peers.
	RunForPeers(job func())
	// Wait returns once the jobs given to RunAsync are done.
	Wait()
}

// NopReporter is the PresenceReporter of a node without peers.
type NopReporter struct{}

// Report implements PresenceReporter.
func (NopReporter) Report(string) {}

// RunAsync implements PresenceReporter.
func (NopReporter) RunAsync(job func()) { job() }

// RunForPeers implements PresenceReporter.
func (NopReporter) RunForPeers(func()) {}

// Wait implements PresenceReporter.
func (NopReporter) Wait() {}

// NewPeerReporter returns a PresenceReporter that informs peers through report.
func NewPeerReporter(report func(device string)) PresenceReporter {
	return peerReporter{workerpool.New(maxConcurrentReports), report}
}

type peerReporter struct {
	*workerpool.Pool
	report func(device string)
}

func (r peerReporter) Report(device string)   { r.report(device) }
func (r peerReporter) RunAsync(job func())    { r.Add(job) }
func (r peerReporter) RunForPeers(job func()) { job() }

// maxConcurrentReports lets many calls of PresenceReporter.Report share one round trip.
const maxConcurrentReports = 128

// ReportPresence informs peers and then calls NotifyPresenceChanged. It is for a LocalTransport, and blocks in a
// cluster.
func (m *Multiplexer) ReportPresence(device string) {
	m.Reporter.Report(device)
	m.NotifyPresenceChanged(device)
}

// ReportPresenceBatch is ReportPresence for many devices at once.
func (m *Multiplexer) ReportPresenceBatch(devices []string) {
	var all errgroup.Group
	all.SetLimit(maxConcurrentReports)
	for _, device := range devices {
		all.Go(func() error {
			m.ReportPresence(device)
			return nil
		})
	}
	_ = all.Wait()
}

// ReportPresenceAsync is ReportPresence for a caller that must not wait for the cluster.
func (m *Multiplexer) ReportPresenceAsync(device string) {
	m.Reporter.RunAsync(func() { m.ReportPresence(device) })
}
