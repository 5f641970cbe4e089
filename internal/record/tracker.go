package record

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/pending"
	"github.com/twoway/twoway/rpc"
)

// Tracker submits ordinary calls, applies transitions to stored calls, and finds calls of every kind.
type Tracker struct {
	settings       Settings
	service        *rpc.Service
	store          Store
	node           string
	peers          Peers
	listeners      []func(*Record)
	cancelHandlers []func(id string)
	lateReplies    *lateReplyQueue
	sealedUntil    atomic.Int64 // Unix microseconds; written under mu, by SealEnds

	unstoredListeners []func(*Record)
	progressListeners []ProgressListener
	progressWriter    *progressWriter
	stateWatch        stateWatch

	mu            sync.Mutex
	open          map[string]*openCall
	completed     map[string]*Record     // read through getCompletedLocked
	awaitingReply map[pending.Key]string // the ids of completed calls that may still get a late reply
	waiters       map[string]*waiterGroup
	tags          map[string]Tags // by id, for those of the open and completed calls that have any

	progressWatchers map[string][]*ProgressListener // by transaction id

	succeededCache, failedCache, unsentCache, inboundCache recordCache // see selectCache
}

type openCall struct {
	tracker    *Tracker
	record     *Record // queued until complete writes the result into it
	done       func(CallResult)
	onProgress ProgressListener // may be nil

	// Guarded by tracker.mu.
	handle       rpc.Handle      // nil until Start has returned
	lateReply    *applyLateReply // set if the store has a reply that came while the call was ending
	isAbandoned  bool
	reportedRank uint8 // getDeliveryRank of the delivery that WatchStates has reported, or 0
}

// NewTracker returns an empty Tracker. node must not be empty, and must differ in each run of the process.
func NewTracker(settings Settings, service *rpc.Service, store Store, node string) *Tracker {
	t := &Tracker{
		settings:      settings,
		service:       service,
		store:         store,
		node:          node,
		peers:         noPeers{},
		lateReplies:   newLateReplyQueue(settings.Bytes / 2),
		open:          map[string]*openCall{},
		completed:     map[string]*Record{},
		awaitingReply: map[pending.Key]string{},
		tags:          map[string]Tags{},
		waiters:       map[string]*waiterGroup{},

		progressWriter:   newProgressWriter(),
		progressWatchers: map[string][]*ProgressListener{},

		succeededCache: recordCache{maxCount: settings.Count, maxWeight: settings.Bytes / 2},
		failedCache:    recordCache{maxCount: settings.Count, maxWeight: settings.Bytes / 4},
		inboundCache:   recordCache{maxCount: settings.Count, maxWeight: settings.Bytes / 4},
		unsentCache:    recordCache{maxCount: settings.Count, maxWeight: settings.Bytes / 4},
	}
	store.OnDeviceDeletion(func(r *Record) bool { return t.applyTransition(deleteDevice{time.Now()}, r) },
		t.notifyDeviceDeleted)
	return t
}

// Node is the id under which this node records its attempts.
func (t *Tracker) Node() string { return t.node }

// Settings returns the retention limits.
func (t *Tracker) Settings() Settings { return t.settings }

// OnFinal adds a listener for each call that ends or gets a late reply. Call it before the tracker is in use. listener
// must not block.
func (t *Tracker) OnFinal(listener func(*Record)) { t.listeners = append(t.listeners, listener) }

// Submit implements Submitter for ordinary calls.
func (t *Tracker) Submit(request *CallRequest, done func(CallResult)) rpc.Canceler {
	c := &openCall{tracker: t, record: New(&request.Request, time.Now()), done: done, onProgress: request.OnProgress}
	c.record.isJournaled = request.Journal != nil
	if request.Job != "" { // reads find this record before the stored one
		c.record.ensurePersistedState().Job = request.Job
	}
	t.mu.Lock()
	t.open[request.ID] = c
	if tags := (Tags{request.IdempotencyKey, request.Job}); tags != (Tags{}) {
		t.tags[request.ID] = tags
	}
	t.mu.Unlock()
	handle := t.service.Start(&request.Request, c.complete)
	t.mu.Lock()
	defer t.mu.Unlock()
	c.handle = handle
	return c
}

// Reject returns the result of a request that has a Rejection. It caches a record of an ordinary call to an unknown
// device.
func (t *Tracker) Reject(request *CallRequest) CallResult {
	result := NewRejectedResult(&request.Request, request.Rejection)
	if request.Rejection.Code != apierror.UnknownDevice || request.Persistent || request.Method == "" {
		return result
	}
	t.mu.Lock()
	t.cacheLocked(result.Record)
	t.mu.Unlock()
	t.notifyListeners(result.Record)
	return result
}

// Cancel implements rpc.Canceler for a caller that has disconnected.
func (c *openCall) Cancel() bool {
	c.tracker.mu.Lock()
	c.isAbandoned = true
	c.tracker.mu.Unlock()
	return c.handle.Cancel()
}

func (c *openCall) complete(result *rpc.Result) {
	t := c.tracker
	r := c.record
	t.mu.Lock()
	r.Delivery = result.Delivery
	r.BestEffort = result.BestEffort
	r.SentAt = result.SentAt
	r.CorrelationID = result.CorrelationID
	r.Late = c.isAbandoned && !r.OneWay && IsDeviceReply(result.Reply)
	r.End(result.Reply, result.EndedAt)
	if c.lateReply != nil && r.Delivery != rpc.NotSent {
		c.lateReply.apply(r)
	}
	delete(t.open, r.ID)
	t.cacheLocked(r)
	t.notifyWaitersLocked(r.ID)
	t.mu.Unlock()
	t.notifyListeners(r)
	c.done(CallResult{Record: r})
}

// snapshotLocked returns a copy of the record with the current delivery state.
func (c *openCall) snapshotLocked() *Record {
	r := *c.record
	if c.handle != nil {
		r.Delivery = c.handle.Delivery()
		if r.Delivery != rpc.NotSent {
			r.State = Running
		}
	}
	return &r
}

func (t *Tracker) notifyListeners(r *Record) {
	for _, listener := range t.listeners {
		listener(r)
	}
}

// Add stores a new call.
func (t *Tracker) Add(r *Record, conditions AddConditions) error {
	t.setRetention(r)
	conditions.MaxStored = t.settings.MaxStored
	if r.ReplaceKey() != "" {
		conditions.Replacement = t.newReplacement(r.ID)
	}
	if err := t.store.AddCall(r, conditions); err != nil {
		return err
	}
	t.stateWatch.notifyStoredState(r)
	return nil
}

// Apply applies transition to a stored call, and calls NotifyCompleted if that completes the call.
func (t *Tracker) Apply(id string, transition Transition) (r *Record, changed bool, err error) {
	var isNewlyCompleted, hasNewState bool
	r, changed, err = t.store.ChangeCall(id, func(r *Record) bool {
		endedAt := r.EndedAt
		delivery := r.Delivery
		attempts := r.Attempts
		changed := t.applyTransition(transition, r)
		hasNewState = r.Delivery != delivery || r.Attempts != attempts
		isNewlyCompleted = !r.EndedAt.Equal(endedAt)
		return changed
	})
	if changed && isNewlyCompleted {
		t.NotifyCompleted(r)
	}
	if changed && hasNewState {
		t.stateWatch.notifyStoredState(r)
	}
	return r, changed, err
}

// ApplyAll applies a transition to many calls concurrently, so that they share commits.
func (t *Tracker) ApplyAll(ids []string, transition Transition) error {
	var group errgroup.Group
	for _, id := range ids {
		group.Go(func() error {
			_, _, err := t.Apply(id, transition)
			return err
		})
	}
	return group.Wait()
}

func (t *Tracker) applyTransition(transition Transition, r *Record) bool {
	endedAt := r.EndedAt
	if !transition.apply(r) {
		return false
	}
	// A keyed call has been listed from the cache since it ended.
	if _, isCached := transition.(EndKeyedCall); !isCached && !r.EndedAt.Equal(endedAt) {
		t.moveEndAfterSeal(r)
	}
	t.setRetention(r)
	return true
}

// NotifyCompleted notifies waiters and listeners that a stored call has ended. Apply does so itself, unless it returns
// ErrCommitUnknown.
func (t *Tracker) NotifyCompleted(r *Record) {
	t.mu.Lock()
	t.notifyWaitersLocked(r.ID)
	// openCall.complete notifies the listeners of an ordinary call that has an idempotency key.
	isLocal := t.open[r.ID] != nil || t.getCompletedLocked()[r.ID] != nil
	t.mu.Unlock()
	if !isLocal {
		t.notifyListeners(r)
	}
}

// notifyDeviceDeleted is NotifyCompleted for a call that its device's deletion has ended. If another node runs the
// call, FailDeviceCalls notifies the listeners there.
func (t *Tracker) notifyDeviceDeleted(r *Record) {
	if !r.IsPersistent() && !t.HasLocal(r.ID) {
		if remote, _ := t.peers.FindLocal(r.ID); remote != nil {
			return
		}
	}
	t.NotifyCompleted(r)
}

// setRetention sets the DueAt of a final call to the time of its deletion.
func (t *Tracker) setRetention(r *Record) {
	if !r.State.IsFinal() {
		return
	}
	retention := t.settings.KeepKeyed
	if r.Persistent && (r.IdempotencyKey == "" || t.settings.KeepPersistent > retention) {
		retention = t.settings.KeepPersistent
	}
	r.SenderNode = ""
	r.DueAt = r.EndedAt.Add(retention)
}
