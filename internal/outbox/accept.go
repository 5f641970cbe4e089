package outbox

import (
	"context"
	"errors"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/internal/record"
)

// Accept stores a command, and calls done on another goroutine once it is durable or rejected. A command whose write
// has not begun by deadline is rejected.
func (o *Outbox) Accept(
	request *record.CallRequest, fingerprint string, deadline time.Time, done func(record.CallResult),
) {
	now := time.Now()
	r := record.New(&request.Request, now)
	r.PersistedState = &record.PersistedState{
		DeliveryOptions: request.DeliveryOptions, Fingerprint: fingerprint, Trace: request.Trace,
		Params: request.Params, HasBinaryParams: request.IsBinary, Weight: request.Weight, KeyID: request.Key.ID,
		Subject: request.User.GetSubject(),
	}
	if r.ExpiresAt.IsZero() {
		r.ExpiresAt = r.GetStartTime(now).Add(request.Timeout)
	}
	r.DueAt = r.ExpiresAt
	go o.storeCommand(request, r, deadline, done)
}

func (o *Outbox) storeCommand(
	request *record.CallRequest, r *record.Record, deadline time.Time, done func(record.CallResult),
) {
	if err := o.admitCommand(request, r); err != nil {
		done(record.NewRejectedResult(&request.Request, err))
		return
	}
	err := o.Tracker.Add(r, record.AddConditions{
		MaxQueued: o.MaxQueued, RequireDevice: !o.Devices.IsRouted(r.Device), Deadline: deadline,
	})
	o.Service.Memory().Release(r.Key, r.Size())
	if errors.Is(err, record.ErrCommitUnknown) {
		if !o.isStored(r) {
			done(record.MarkDeliveryUnknown(record.NewRejectedResult(&request.Request, record.ErrMayBeStored)))
			o.recheckQueue(r)
			return
		}
	} else if err != nil {
		done(record.NewRejectedResult(&request.Request, err))
		return
	}
	done(record.CallResult{Record: r})
	o.notifyCommandStored(r)
}

func (o *Outbox) notifyCommandStored(r *record.Record) {
	// A deletion or an edit of the key that came before the commit has missed this command.
	_, authorization := o.Authorize(r.Key, r.KeyID)
	if authorization.Err() != nil {
		o.NotifyKeyDeleted()
	} else if isForbidden(authorization, r.Device, r.Method) {
		o.logFailure(o.cancelAsForbidden([]string{r.ID}))
	}
	o.scheduleCommand(r)
}

// isStored reports whether an unconfirmed commit of r has taken effect. If not, it still may.
func (o *Outbox) isStored(r *record.Record) bool {
	stored, _ := o.Store.Call(o.ctx, r.ID)
	return stored != nil && stored.Cursor() == r.Cursor()
}

// recheckQueue calls notifyCommandStored for about a minute, in case an unconfirmed commit of r takes effect later.
func (o *Outbox) recheckQueue(r *record.Record) {
	const checkCount = 6
	delays := newDoublingBackoff(outageRetryDelay, time.Minute)
	for range checkCount {
		if !timeutil.Sleep(o.ctx, delays.NextBackOff()) {
			return
		}
		o.notifyCommandStored(r)
	}
}

// Check returns the reason why request would be rejected regardless of load, or nil.
func (o *Outbox) Check(request *record.CallRequest) error {
	if err := o.Devices.Check(&request.Request); err != nil {
		return err
	}
	if request.Retries > 0 {
		return nil
	}
	if link := o.findLinkWithLookup(request.Device); link != nil && link.Since().IsZero() {
		return apierror.Invalidf("retries is needed: the presence of device %q is unknown, "+
			"so a command that is sent once may be lost; set retries, or let the device publish its presence",
			request.Device)
	}
	return nil
}

func (o *Outbox) admitCommand(request *record.CallRequest, r *record.Record) error {
	if err := o.Service.Ready(); err != nil {
		return err
	}
	if _, authorization := o.Authorize(r.Key, r.KeyID); authorization.Err() != nil {
		return context.Cause(authorization)
	}
	if !r.CreatedAt.Before(r.ExpiresAt) {
		return apierror.Invalidf("expirationTime is in the past; it is in milliseconds since 1970, and now is %d",
			r.CreatedAt.UnixMilli())
	}
	if err := o.Check(request); err != nil {
		return err
	}
	if o.Tracker.HasLocal(r.ID) {
		return record.ErrIDTaken
	}
	if err := o.Service.TakeKeyRate(request.Key, r.CreatedAt); err != nil {
		return err
	}
	if request.WaitForLimits { // a batch has reserved its params, and its concurrency bounds the rest
		o.Service.Memory().ForceReserve(r.Key, r.Size())
		return nil
	}
	if err := o.Service.Memory().Reserve(r.Key, r.Size()); err != nil {
		return err
	}
	return nil
}
