package outbox

import (
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/workerpool"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

var errNoLongerAllowed = apierror.Errorf(apierror.Cancelled,
	"the command was cancelled because it is no longer within the role or scope of its API key")

// CancelForbiddenCommands cancels the open commands of key that its current rights do not allow. It only updates
// records: Options.Authorize keeps such a command from being sent meanwhile.
func (o *Outbox) CancelForbiddenCommands(key *auth.Key) error {
	if !o.Store.HasCalls() || key.Current().Role == auth.Admin {
		return nil
	}
	_, authorization := o.Authorize(key.Name, key.ID)
	return o.Store.EachPageOfKey(o.ctx, key.ID, func(commands []record.Summary) error {
		var ids []string
		for _, command := range commands {
			if isForbidden(authorization, command.Device, command.Method) {
				ids = append(ids, command.ID)
			}
		}
		return o.cancelAsForbidden(ids)
	})
}

// isForbidden is false for a key that is revoked or suspended, whose rights this node may not know.
func isForbidden(authorization rpc.Authorization, device, method string) bool {
	err := rpc.CheckAuthorization(authorization, device, method)
	return err != nil && err.Code == apierror.Forbidden
}

func (o *Outbox) cancelAsForbidden(ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return o.Tracker.ApplyAll(ids, record.Cancel{Err: errNoLongerAllowed, At: time.Now()})
}

// NotifyRightsChanged runs CancelForbiddenCommands in the background, once for any number of calls that precede it.
func (o *Outbox) NotifyRightsChanged(key *auth.Key) {
	o.changedKeys.Store(key.ID, key)
	workerpool.SendSignal(o.rightsChanged)
}

func (o *Outbox) runRightsLoop() {
	for o.waitForSignal(o.rightsChanged) {
		for id, key := range o.changedKeys.Range {
			o.changedKeys.Delete(id)
			o.retryUntilClosed(func() error { return o.CancelForbiddenCommands(key.(*auth.Key)) })
		}
	}
}
