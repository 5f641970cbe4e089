package record

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

var errReplaced = apierror.Errorf(apierror.Cancelled,
	"the command was replaced by a later one with the same replaceKey; it did not run")

// Replacement is how a new persistent command changes the open command that has its device, API key and ReplaceKey.
type Replacement struct {
	// Change runs in the transaction that stores the new command, as the argument of Store.ChangeCall does.
	Change func(*Record) bool
	// Notify runs after the commit, if Change has reported true.
	Notify func(*Record)
}

func (t *Tracker) newReplacement(successorID string) *Replacement {
	return &Replacement{
		Change: func(r *Record) bool { return t.applyTransition(replace{successorID, time.Now()}, r) },
		Notify: t.notifyReplaced,
	}
}

func (t *Tracker) notifyReplaced(r *Record) {
	if r.State.IsFinal() {
		t.NotifyCompleted(r)
	} else if r.Delivery == rpc.Sent {
		// The attempt may still be unwritten. If a node does not respond, the command counts as sent.
		go func() { _ = t.cancelOnAllNodes(r.ID) }()
	}
}

// GetReplacedBy returns the id of the command that was stored instead of this unsent one, or "".
func (r *Record) GetReplacedBy() string {
	if r.PersistedState == nil || r.State != Cancelled || r.MayRun() {
		return ""
	}
	return r.SuccessorID
}
