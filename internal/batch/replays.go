package batch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twoway/twoway/rpc"
)

// failureLookupTimeout bounds the lookup that precedes a batch with an idempotency key and a failure budget.
const failureLookupTimeout = 10 * time.Second

// missingReplayReason is the detail of a call that this lookup found, but that cannot be replayed: its record has
// expired since, it has ended as not_sent, or the database has failed.
const missingReplayReason = "the earlier call with this Idempotency-Key could not be replayed; repeat the batch"

// Store finds the calls of a batch's earlier runs. All nodes of a cluster share it.
type Store interface {
	// EachFailedOrOpenKey visits the idempotency keys in scope that sort, by bytes, strictly between after and
	// before, and whose calls may have been sent and have not succeeded.
	EachFailedOrOpenKey(ctx context.Context, scope, after, before string, visit func(key string)) error
}

// formatCallKey returns the idempotency key of call. A header cannot hold a line break, so that differs from the key
// of every single call. Keys are stored, so the format must not change.
func (b *Batch) formatCallKey(call *Call) string {
	return fmt.Sprintf("%s\n%d\n%s", b.options.IdempotencyKey, call.Index, call.Device)
}

// prioritizeFailedCalls sets mayReplayFailure on the calls that an earlier run has sent without success, moves them to
// the front of b.Calls, and returns their count. They are never sent again, so the order of commands is unchanged.
func (b *Batch) prioritizeFailedCalls(ctx context.Context) (count int, err error) {
	batchKey := b.options.IdempotencyKey
	if batchKey == "" || b.options.MaxFailures == 0 {
		return 0, nil
	}
	isFailedByKey := make(map[string]bool, len(b.Calls))
	for i := range b.Calls {
		isFailedByKey[b.formatCallKey(&b.Calls[i])] = false
	}
	ctx, cancel := context.WithTimeout(ctx, failureLookupTimeout)
	defer cancel()
	scope := rpc.FormatIdempotencyScope(b.principal.Name, b.principal.User.GetSubject())
	// '\v' follows '\n', so the range holds the keys of formatCallKey.
	err = b.service.Store.EachFailedOrOpenKey(ctx, scope, batchKey+"\n", batchKey+"\v", func(key string) {
		if _, isInBatch := isFailedByKey[key]; isInBatch { // an earlier run may have had other calls
			isFailedByKey[key] = true
		}
	})
	if err != nil {
		return 0, err
	}
	var failed, others []Call
	for _, call := range b.Calls {
		call.mayReplayFailure = isFailedByKey[b.formatCallKey(&call)]
		if call.mayReplayFailure {
			failed = append(failed, call)
		} else {
			others = append(others, call)
		}
	}
	b.Calls = slices.Concat(failed, others)
	return len(failed), nil
}
