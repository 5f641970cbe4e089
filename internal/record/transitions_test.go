package record

import (
	"fmt"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

var testStart = time.Unix(1_800_000_000, 0)

func newBeginAttempt(earlierAttempts int) *BeginAttempt {
	at := testStart.Add(time.Duration(earlierAttempts) * time.Minute)
	return &BeginAttempt{Node: "node", CorrelationID: "7", At: at, Timeout: time.Second, ExpectedAttempts: earlierAttempts}
}

func newEndAttempt(begin *BeginAttempt, delivery rpc.Delivery, code apierror.Code) EndAttempt {
	result := &rpc.Result{Delivery: delivery, EndedAt: begin.At.Add(time.Second)}
	if code != "" {
		result.Err = apierror.Errorf(code, "detail")
	}
	return EndAttempt{Begin: begin, Result: result}
}

func TestPersistentCommandTransitions(t *testing.T) {
	first, second := newBeginAttempt(0), newBeginAttempt(1)
	firstTimedOut := newEndAttempt(first, rpc.Sent, apierror.Timeout)
	firstUnwritten := newEndAttempt(first, rpc.NotSent, apierror.DeviceOffline)
	firstTooLarge := newEndAttempt(first, rpc.NotSent, apierror.TooLarge)
	firstReplied := newEndAttempt(first, rpc.Acknowledged, "")
	deletion := deleteDevice{testStart}
	cancel := Cancel{Err: ErrCancelled, At: testStart}
	lateReply := applyLateReply{correlationID: "7", at: testStart}
	afterAttempt, afterExpiry := Expire{testStart.Add(10 * time.Minute)}, Expire{testStart.Add(2 * time.Hour)}

	// expected is the state, delivery, error code and attempt count.
	for name, test := range map[string]struct {
		retries     int
		transitions []Transition
		expected    string
	}{
		"reply":              {0, []Transition{first, firstReplied}, "succeeded acknowledged - 1"},
		"unwritten attempt":  {0, []Transition{first, firstUnwritten}, "queued not_sent - 0"},
		"repeated rollback":  {0, []Transition{first, firstUnwritten, firstUnwritten}, "queued not_sent - 0"},
		"permanent error":    {3, []Transition{first, firstTooLarge}, "failed not_sent too_large 0"},
		"zero retries":       {0, []Transition{first, firstTimedOut, second}, "running sent - 1"},
		"retry":              {1, []Transition{first, firstTimedOut, second}, "running sent - 2"},
		"stale queue read":   {3, []Transition{first, newBeginAttempt(0)}, "running sent - 1"},
		"no retry after ack": {1, []Transition{first, Acknowledge{}, second}, "running acknowledged - 1"},
		"cancel queued":      {3, []Transition{cancel, first}, "cancelled not_sent cancelled 0"},
		"cancel unwritten":   {3, []Transition{first, cancel, firstUnwritten}, "cancelled not_sent cancelled 0"},
		"cancel unwritten retry": {3, []Transition{
			first, firstTimedOut, second, cancel, newEndAttempt(second, rpc.NotSent, apierror.DeviceOffline), second,
		}, "running sent - 1"},
		"hide":                 {3, []Transition{first, Hide{testStart}, second}, "cancelled sent cancelled 1"},
		"not yet due":          {0, []Transition{afterAttempt}, "queued not_sent - 0"},
		"expire unsent":        {0, []Transition{afterExpiry}, "failed not_sent timeout 0"},
		"crash":                {0, []Transition{first, afterAttempt}, "failed sent unavailable 1"},
		"crash with retries":   {1, []Transition{first, afterAttempt, second}, "running sent - 2"},
		"reply after expiry":   {0, []Transition{first, afterExpiry, lateReply}, "succeeded acknowledged - 1"},
		"reply to unsent":      {0, []Transition{lateReply}, "queued not_sent - 0"},
		"reply after deletion": {0, []Transition{first, deletion, lateReply}, "failed sent unknown_device 1"},
	} {
		t.Run(name, func(t *testing.T) {
			expiresAt := testStart.Add(time.Hour)
			r := New(&rpc.Request{}, testStart)
			r.PersistedState = &PersistedState{
				Persistent: true, Retries: test.retries, ExpiresAt: expiresAt, DueAt: expiresAt,
			}
			for _, transition := range test.transitions {
				transition.apply(r)
			}
			code := apierror.Code("-")
			if r.Err != nil {
				code = r.Err.Code
			}
			if actual := fmt.Sprintf("%s %s %s %d", r.State, r.Delivery, code, r.Attempts); actual != test.expected {
				t.Errorf("the record is %q, expected %q", actual, test.expected)
			}
		})
	}
}
