package record

import (
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/pending"
	"github.com/twoway/twoway/rpc"
)

// ProgressEvent is one progress message of a call. It is immutable.
type ProgressEvent struct {
	ID, Device, Method string
	Progress           *rpc.Progress
}

// ProgressListener must neither block, nor start or cancel a call.
type ProgressListener func(*ProgressEvent)

// NewProgressEvent returns the event for r.Progress, which must be set.
func NewProgressEvent(r *Record) *ProgressEvent {
	return &ProgressEvent{ID: r.ID, Device: r.Device, Method: r.Method, Progress: r.Progress}
}

// Size estimates the bytes of memory that the event uses.
func (e *ProgressEvent) Size() int {
	const overheadBytes = 256
	return overheadBytes + len(e.Device) + len(e.Method) + e.Progress.Size()
}

// IsVisibleTo reports whether the call lies within a key's scope.
func (e *ProgressEvent) IsVisibleTo(key *auth.Key) bool { return isInScope(key, e.Device, e.Method) }

// RedactFor returns e, or a copy without the device's message if key may not read it.
func (e *ProgressEvent) RedactFor(key *auth.Key) *ProgressEvent {
	if key.CanReadPayloads() {
		return e
	}
	redacted := *e
	redacted.Progress = redactProgress(e.Progress)
	return &redacted
}

func redactProgress(progress *rpc.Progress) *rpc.Progress {
	if progress == nil {
		return nil
	}
	return &rpc.Progress{At: progress.At}
}

// OnProgress adds a listener for the progress of every call that this node runs. Call it before the tracker is in use.
func (t *Tracker) OnProgress(listener ProgressListener) {
	t.progressListeners = append(t.progressListeners, listener)
}

// WatchProgress passes the progress of the call with id to listener, until stop is called. Progress on another node
// arrives only while Wait is running for the call.
func (t *Tracker) WatchProgress(id string, listener ProgressListener) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progressWatchers[id] = append(t.progressWatchers[id], &listener)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		isOwn := func(other *ProgressListener) bool { return other == &listener }
		t.progressWatchers[id] = slices.DeleteFunc(slices.Clone(t.progressWatchers[id]), isOwn)
		if len(t.progressWatchers[id]) == 0 {
			delete(t.progressWatchers, id)
		}
	}
}

// NotifyProgressWatchers passes event to the listeners of WatchProgress.
func (t *Tracker) NotifyProgressWatchers(event *ProgressEvent) {
	t.mu.Lock()
	watchers := t.progressWatchers[event.ID]
	t.mu.Unlock()
	for _, watcher := range watchers {
		(*watcher)(event)
	}
}

func (t *Tracker) publishProgress(event *ProgressEvent) {
	for _, listener := range t.progressListeners {
		listener(event)
	}
	t.NotifyProgressWatchers(event)
}

// HandleProgress is the listener for rpc.Service.OnProgress.
func (t *Tracker) HandleProgress(request *rpc.Request, progress *rpc.Progress) {
	event := &ProgressEvent{ID: request.ID, Device: request.Device, Method: request.Method, Progress: progress}
	if request.Journal != nil { // only stored calls have one
		t.progressWriter.add(progressKey{transactionID: request.ID}, 0, func() error {
			_, _, err := t.Apply(event.ID, applyProgress{progress: progress})
			return err
		})
	}
	t.mu.Lock()
	c := t.open[request.ID]
	if c != nil {
		c.record.Progress = progress
	}
	t.mu.Unlock()
	t.publishProgress(event)
	if c != nil && c.onProgress != nil {
		c.onProgress(event)
	}
}

// handleLateProgress stores progress that no pending call was waiting for. It belongs to a stored call that has
// outlived its attempt or its node, or else to no open call.
func (t *Tracker) handleLateProgress(key pending.Key, message rpc.Reply, onUnmatched func()) {
	const overheadBytes = 1 << 10
	if key.ID == "" || !t.store.HasCalls() {
		onUnmatched()
		return
	}
	progress := &rpc.Progress{Body: message.Body, JSON: message.JSON, At: time.Now()}
	t.progressWriter.add(progressKey{Key: key}, overheadBytes+len(key.ID)+progress.Size(), func() error {
		isStored, err := t.storeLateProgress(key, progress)
		if err == nil && !isStored {
			onUnmatched()
		}
		return err
	})
}

func (t *Tracker) storeLateProgress(key pending.Key, progress *rpc.Progress) (isStored bool, err error) {
	awaiting, err := t.store.FindCallAwaitingReply(context.Background(), key.Device, key.ID)
	if awaiting == nil || awaiting.State.IsFinal() {
		return false, err
	}
	r, isStored, err := t.Apply(awaiting.ID, applyProgress{progress: progress, correlationID: key.ID})
	if isStored && !r.OneWay {
		t.publishProgress(NewProgressEvent(r))
	}
	return isStored, err
}
