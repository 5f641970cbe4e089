package history

import "slices"

// The shares. Those of calls are followed by the name of the API key. A source that exceeds a normal rate moves to a
// separate share, so that it displaces only other such sources.
const (
	shareConnections    = "connect"
	shareFlapping       = "flapping"
	shareLogins         = "login"
	shareRepeatedLogins = "relogin"
	shareOmissions      = "omission"
	shareSuccesses      = "ok:"
	shareFailures       = "failed:"
	shareFrequentCalls  = "frequent:"
	shareStoredCalls    = "stored:"
)

const (
	// maxQueuedRows allows for the disconnection of the default mqtt.maxConnections at once.
	maxQueuedRows = 250_000
	// maxQueuedCalls applies to each share.
	maxQueuedCalls = 20_000
)

// A rowQueue is a FIFO queue for each share.
type rowQueue struct {
	byShare  map[string][]*Row
	rowCount int
}

// hasCapacity admits a row beyond maxQueuedRows if its share has less than an equal part of them.
func (q *rowQueue) hasCapacity(row *Row) bool {
	shareLength := len(q.byShare[row.Share])
	if row.Call != nil && shareLength >= maxQueuedCalls {
		return false
	}
	return q.rowCount < maxQueuedRows || shareLength < maxQueuedRows/(len(q.byShare)+1)
}

func (q *rowQueue) push(row *Row) {
	if q.byShare == nil {
		q.byShare = map[string][]*Row{}
	}
	q.byShare[row.Share] = append(q.byShare[row.Share], row)
	q.rowCount++
}

// take removes up to maxCount rows, from each share in turn.
func (q *rowQueue) take(maxCount int) (taken []*Row) {
	for len(taken) < maxCount && q.rowCount > 0 {
		quota := max(1, (maxCount-len(taken))/len(q.byShare))
		for share, rows := range q.byShare {
			count := min(quota, len(rows), maxCount-len(taken))
			taken = append(taken, rows[:count]...)
			clear(rows[:count])
			q.setShare(share, rows[count:])
		}
	}
	return taken
}

// takeForDevices removes up to maxCount rows of deviceIDs.
func (q *rowQueue) takeForDevices(deviceIDs map[string]bool, maxCount int) (taken []*Row) {
	if len(deviceIDs) == 0 {
		return nil
	}
	for share, rows := range q.byShare {
		q.setShare(share, slices.DeleteFunc(rows, func(row *Row) bool {
			isTaken := len(taken) < maxCount && deviceIDs[row.DeviceID]
			if isTaken {
				taken = append(taken, row)
			}
			return isTaken
		}))
	}
	return taken
}

func (q *rowQueue) setShare(share string, rows []*Row) {
	q.rowCount += len(rows) - len(q.byShare[share])
	if len(rows) == 0 {
		delete(q.byShare, share)
	} else {
		q.byShare[share] = rows
	}
}
