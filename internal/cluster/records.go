package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/wire"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
)

const (
	// watchTTL is how long a node stays registered as the watcher of a call.
	watchTTL = record.WatchDuration + bus.RequestTimeout
	// maxWatchCount bounds the watched calls. The waiter for a further one reads it again after record.WatchDuration.
	maxWatchCount = 100_000
)

// recordPeers implements record.Peers, and serves the other nodes' requests from the local tracker.
type recordPeers struct {
	*member
	findRequests   *bus.Endpoint[wire.CallID, *wire.Record]
	listRequests   *bus.Endpoint[wire.RecordQuery, wire.RecordList]
	sealRequests   *bus.Endpoint[time.Time, *wire.Error]
	cancelRequests *bus.Endpoint[wire.CallID, wire.Empty]
	watchRequests  *bus.Endpoint[wire.CallID, wire.Empty]
	finalRecords   *bus.Topic[wire.CallID]
	progress       *bus.Topic[wire.ProgressEvent]

	mu      sync.Mutex
	watches map[string]*recordWatch // by transaction id
}

// A recordWatch lists the nodes that wait for a call to become final.
type recordWatch struct {
	nodes  []string
	expiry *time.Timer
}

func newRecordPeers(m *member, tracker *record.Tracker, keys *registry.Keys) *recordPeers {
	p := &recordPeers{member: m, watches: map[string]*recordWatch{}}
	p.findRequests = bus.NewQueryEndpoint(m.bus, wire.EndpointFindRecord, func(_ string, call wire.CallID) *wire.Record {
		return wire.FromRecord(tracker.FindLocal(call.ID))
	})
	p.listRequests = bus.NewQueryEndpoint(m.bus, wire.EndpointListRecords,
		func(_ string, query wire.RecordQuery) wire.RecordList { return listLocalRecords(tracker, keys, query) })
	p.sealRequests = bus.NewEndpoint(m.bus, wire.EndpointSealEnds, func(_ string, until time.Time) *wire.Error {
		ctx, cancel := context.WithTimeout(context.Background(), bus.RequestTimeout)
		defer cancel()
		if err := tracker.SealEnds(ctx, until); err != nil {
			return wire.FromError(errRecordPeerTimeout)
		}
		return nil
	})
	p.cancelRequests = bus.NewEndpoint(m.bus, wire.EndpointCancelRecord, func(_ string, call wire.CallID) wire.Empty {
		tracker.CancelLocal(call.ID)
		return wire.Empty{}
	})
	p.watchRequests = bus.NewEndpoint(m.bus, wire.EndpointWatchRecord, p.addWatcher)
	p.finalRecords = bus.NewTopic(m.bus, wire.TopicRecordFinal, func(_ string, call *wire.CallID) {
		tracker.NotifyWaiters(call.ID)
	})
	p.progress = bus.NewTopic(m.bus, wire.TopicRecordProgress, func(_ string, event *wire.ProgressEvent) {
		tracker.NotifyProgressWatchers(wire.ToProgressEvent(event))
	})
	return p
}

func listLocalRecords(tracker *record.Tracker, keys *registry.Keys, message wire.RecordQuery) wire.RecordList {
	query, limit, key := wire.ToQuery(message)
	if key != nil {
		if err := keys.CheckLabelsUsable(key.Labels); err != nil {
			return wire.RecordList{Error: wire.FromError(apierror.AsError(err))}
		}
		key.SetLabelIndex(keys.LabelIndex())
	}
	return wire.RecordList{Records: wire.ConvertSlice(tracker.ListLocal(query, limit, key), wire.FromRecord)}
}

var errRecordPeerTimeout = apierror.Errorf(apierror.Unavailable,
	"a node that may have this call did not respond within %v; retry later", bus.RequestTimeout)

func (p *recordPeers) FindLocal(id string) (*record.Record, error) {
	if err := p.lease.View().Err(); err != nil {
		return nil, err
	}
	responses, timedOut := p.findRequests.RequestAll(p.peers(), wire.CallID{ID: id})
	for _, found := range responses {
		if found != nil {
			return wire.ToRecord(found), nil
		}
	}
	if timedOut {
		return nil, errRecordPeerTimeout
	}
	return nil, nil
}

func (p *recordPeers) ListLocal(query record.Query, limit int, key *auth.Key) ([]*record.Record, error) {
	pages, timedOut := p.listRequests.RequestAll(p.peers(), wire.FromQuery(query, limit, key))
	if timedOut {
		return nil, errRecordPeerTimeout
	}
	var records []*record.Record
	for _, page := range pages {
		if page.Error != nil {
			return nil, wire.ToError(page.Error)
		}
		records = append(records, wire.ConvertSlice(page.Records, wire.ToRecord)...)
	}
	return records, nil
}

func (p *recordPeers) SealEnds(until time.Time) error {
	if err := p.lease.View().Err(); err != nil {
		return err
	}
	failures, timedOut := p.sealRequests.RequestAll(p.peers(), until)
	if timedOut || cmp.Or(failures...) != nil {
		return errRecordPeerTimeout
	}
	return nil
}

func (p *recordPeers) CancelLocal(id string) error {
	if err := p.lease.View().Err(); err != nil {
		return err
	}
	_, timedOut := p.cancelRequests.RequestAll(p.peers(), wire.CallID{ID: id})
	if timedOut {
		return errRecordPeerTimeout
	}
	return nil
}

func (p *recordPeers) Watch(id string) { p.watchRequests.RequestAll(p.peers(), wire.CallID{ID: id}) }

func (p *recordPeers) addWatcher(node string, call wire.CallID) wire.Empty {
	p.mu.Lock()
	defer p.mu.Unlock()
	watch := p.watches[call.ID]
	if watch == nil && len(p.watches) >= maxWatchCount {
		return wire.Empty{}
	}
	if watch == nil {
		watch = &recordWatch{expiry: time.AfterFunc(watchTTL, func() { p.removeWatchers(call.ID) })}
		p.watches[call.ID] = watch
	} else {
		watch.expiry.Reset(watchTTL)
	}
	if !slices.Contains(watch.nodes, node) {
		watch.nodes = append(watch.nodes, node)
	}
	return wire.Empty{}
}

func (p *recordPeers) removeWatchers(id string) (nodes []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	watch := p.watches[id]
	if watch == nil {
		return nil
	}
	watch.expiry.Stop()
	delete(p.watches, id)
	return watch.nodes
}

func (p *recordPeers) notifyWatchers(final *record.Record) {
	nodes := p.removeWatchers(final.ID)
	for _, node := range nodes {
		p.finalRecords.Send(node, &wire.CallID{ID: final.ID})
	}
}
