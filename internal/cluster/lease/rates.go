package lease

import (
	"errors"
	"math"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/rpc"
)

type rateOp struct {
	Rate   float64 `json:"rate"`
	Count  int     `json:"count"`
	future `json:"-"`
	grant  rateGrant
}

type rateGrant struct {
	Granted         int     `json:"granted"`
	RemainingTokens float64 `json:"remaining"`
}

var errRateTimeout = newUnavailableError(errors.New("the call's timeout expired before its key's rate was checked"))

// TakeRateToken counts one call against the cluster-wide rate of key, or returns a rejection. It waits for a sync,
// at most until deadline.
func (l *Lease) TakeRateToken(key rpc.Quota, deadline time.Time) *apierror.Error {
	l.mu.Lock()
	op := l.pending.rates[key.Name]
	if op == nil {
		op = &rateOp{Rate: min(key.Rate, math.MaxInt32), future: l.newFutureLocked()}
		if op.err == nil {
			l.pending.rates[key.Name] = op
		}
	}
	index := op.Count
	op.Count++
	l.mu.Unlock()
	select {
	case <-op.done:
	case <-time.After(time.Until(deadline)):
		return errRateTimeout
	}
	if op.err != nil || index < op.grant.Granted {
		return op.err
	}
	return key.NewRateError(limit.ComputeRefillDelay(op.grant.RemainingTokens, key.Rate))
}
