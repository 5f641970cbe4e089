// Package events fans out completed calls, presence changes and packets to streams.
// Publishing never blocks: a stream that exceeds events.maxUnread is ended.
package events

import (
	"context"
	"encoding/json/jsontext"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/eventlog"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/rpc"
)

// Settings bound the streams and the event log, under events: in the config.
type Settings struct {
	MaxStreams int `json:"maxStreams"`
	MaxUnread  int `json:"maxUnread" min:"1" unit:"bytes"` // for each stream
	eventlog.Settings
}

// DefaultSettings returns the settings for an empty config.
func DefaultSettings() Settings {
	return Settings{MaxStreams: 100, MaxUnread: 8 << 20, Settings: eventlog.DefaultSettings()}
}

// Event is a Call, a call's Progress, a Packet or a Job, whichever is set, or else a change of presence.
type Event struct {
	ID       eventlog.ID // 0 unless the event is from the event log
	Gap      *Gap        // if set, no other field is
	Device   string
	At       time.Time
	Call     *record.Record
	Progress *record.ProgressEvent
	Packet   *transport.Packet
	Job      jsontext.Value
	Online   bool
}

// IsStateChange reports whether the event is that of a call which is still open.
func (e *Event) IsStateChange() bool { return e.Call != nil && !e.Call.State.IsFinal() }

func (e *Event) getTime() time.Time {
	switch {
	case e.Call != nil:
		return e.Call.EndedAt
	case e.Progress != nil:
		return e.Progress.Progress.At
	}
	return e.At
}

func (e *Event) redactFor(key *auth.Key) Event {
	redacted := *e
	if e.Call != nil {
		redacted.Call = e.Call.RedactFor(key)
	}
	if e.Progress != nil {
		redacted.Progress = e.Progress.RedactFor(key)
	}
	if e.Packet != nil && !key.CanReadPackets() {
		redacted.Packet = new(*e.Packet)
		redacted.Packet.Payload = nil
	}
	return redacted
}

func (e *Event) estimateSize() int {
	const overheadBytes = 128
	switch {
	case e.Call != nil:
		return e.Call.Size()
	case e.Progress != nil:
		return e.Progress.Size()
	case e.Packet != nil:
		return overheadBytes + len(e.Packet.Topic) + len(e.Packet.Payload)
	}
	return overheadBytes
}

// Broadcaster is a transport.EventSink. With no stream open, an event costs one atomic load.
type Broadcaster struct {
	settings          Settings
	log               *logReader
	onFilterChange    func()
	onPresenceChanged func(device string, online bool) // may be nil

	mu      sync.Mutex                // serializes the writers of streams
	streams atomic.Pointer[[]*Stream] // copy-on-write
}

// NewBroadcaster returns a Broadcaster without streams.
func NewBroadcaster(settings Settings, log *eventlog.Log) *Broadcaster {
	b := &Broadcaster{settings: settings, log: newLogReader(log), onFilterChange: func() {}}
	b.streams.Store(new([]*Stream))
	return b
}

// Limits is the part of rpc.Service that divides the node's resources among API keys.
type Limits interface {
	Memory() *rpc.Memory
	HasSeveralKeys() bool
}

// StreamOptions select the events of a stream.
type StreamOptions struct {
	Device string // "" for all
	// LastID, if set, makes the stream first replay the entries of the event log that follow it.
	LastID *eventlog.ID
	// HasStates adds the changes to open calls.
	HasStates bool
}

// OpenStream starts a stream that lasts until ctx ends, at the latest.
func (b *Broadcaster) OpenStream(
	ctx context.Context, limits Limits, key *auth.Key, options StreamOptions,
) (*Stream, error) {
	cursor, err := openCursor(ctx, b.log, options.LastID)
	if err != nil {
		return nil, err
	}
	defer b.onFilterChange()
	b.mu.Lock()
	defer b.mu.Unlock()
	streams := *b.streams.Load()
	if err := b.checkStreamCount(streams, key, limits.HasSeveralKeys()); err != nil {
		return nil, err
	}
	s := &Stream{
		key: key, device: options.Device, hasStates: options.HasStates, maxUnreadBytes: b.settings.MaxUnread,
		memory: limits.Memory(), cursor: cursor, Ready: make(chan struct{}, 1),
	}
	s.Context, s.cancel = context.WithCancelCause(ctx)
	b.streams.Store(new(append(slices.Clip(streams), s)))
	context.AfterFunc(s, func() { b.removeStream(s) })
	s.signalReady()
	go s.watchLog()
	return s, nil
}

func (b *Broadcaster) checkStreamCount(streams []*Stream, key *auth.Key, hasSeveralKeys bool) error {
	if len(streams) >= b.settings.MaxStreams {
		return apierror.Errorf(apierror.RateLimited,
			"the gateway has %d event streams open (events.maxStreams); close one first", len(streams))
	}
	ownCount := 0
	for _, s := range streams {
		if s.key.Name == key.Name {
			ownCount++
		}
	}
	available := b.settings.MaxStreams - (len(streams) - ownCount)
	if hasSeveralKeys && ownCount >= limit.ComputeShare(available, rpc.CountReserveDivisor) {
		return apierror.Errorf(apierror.RateLimited,
			"key %q has %d event streams open, which is its share of events.maxStreams; close one first", key.Name, ownCount)
	}
	return nil
}

func (b *Broadcaster) removeStream(s *Stream) {
	defer b.onFilterChange()
	b.mu.Lock()
	defer b.mu.Unlock()
	remaining := slices.DeleteFunc(slices.Clone(*b.streams.Load()), func(other *Stream) bool { return other == s })
	b.streams.Store(&remaining)
}

// PublishCall publishes a completed call that is not stored. Streams read the others from the event log.
func (b *Broadcaster) PublishCall(r *record.Record) { b.Publish(&Event{Device: r.Device, Call: r}) }

// PublishProgress publishes the progress of a call.
func (b *Broadcaster) PublishProgress(event *record.ProgressEvent) {
	b.Publish(&Event{Device: event.Device, Progress: event})
}

// OnPresenceChanged sets the listener for the changes that this node observes itself, before any transport starts.
// listener must not block.
func (b *Broadcaster) OnPresenceChanged(listener func(device string, online bool)) {
	b.onPresenceChanged = listener
}

// NotifyPresenceChanged implements transport.EventSink.
func (b *Broadcaster) NotifyPresenceChanged(device string, online bool) {
	b.Publish(&Event{Device: device, At: time.Now(), Online: online})
	if b.onPresenceChanged != nil {
		b.onPresenceChanged(device, online)
	}
}

// IsTracing implements transport.EventSink.
func (b *Broadcaster) IsTracing(device string) bool {
	return slices.ContainsFunc(*b.streams.Load(), func(s *Stream) bool { return s.device == device })
}

// PublishPacket implements transport.EventSink.
func (b *Broadcaster) PublishPacket(device string, packet *transport.Packet) {
	b.Publish(&Event{Device: device, At: time.Now(), Packet: packet})
}

// Publish passes event to every stream.
func (b *Broadcaster) Publish(event *Event) {
	for _, s := range *b.streams.Load() {
		s.Publish(event)
	}
}
