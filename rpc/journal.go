package rpc

import "github.com/twoway/twoway/internal/base/apierror"

// A journaledCommand has its permits and its pending entry, and waits for its own write-ahead records or for those of
// an earlier command.
type journaledCommand struct {
	dispatch      *dispatch
	link          Link
	command       Command
	pendingWrites int
}

// enqueueForJournal requests the command's write-ahead records. A requeued call has requested them already, and its
// first journaledCommand keeps this one waiting until they are written.
func (q *deviceQueue) enqueueForJournal(entry *journaledCommand) {
	q.journaled = append(q.journaled, entry)
	c := entry.dispatch.call
	if c.isJournaled {
		q.sendJournaled()
		return
	}
	c.isJournaled = true
	onWritten := func(err error) {
		q.mu.Lock()
		defer q.unlockAndReport()
		entry.pendingWrites--
		if err != nil {
			q.failLocked(c, apierror.AsError(err))
		}
		q.sendJournaled()
		q.advanceLocked()
	}
	if c.journal != nil {
		entry.pendingWrites++
		c.journal.BeforeSend(entry.command.CorrelationID, onWritten)
	}
	if sendLog := q.service.sendLog; sendLog != nil {
		entry.pendingWrites++
		sendLog.BeforeSend(entry.command.Request, func() { onWritten(nil) })
	}
}

func (q *deviceQueue) sendJournaled() {
	for len(q.journaled) > 0 && q.journaled[0].pendingWrites == 0 {
		next := q.journaled[0]
		q.journaled[0] = nil
		q.journaled = q.journaled[1:]
		if next.dispatch.state.Load() != stateUnsent {
			continue
		}
		if err := next.link.Send(next.command); err != nil {
			q.failDispatch(next.dispatch, apierror.AsError(err))
		}
	}
}
