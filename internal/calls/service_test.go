package calls

import (
	"errors"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/events"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/record"
)

func getError[T any](_ T, err error) error { return err }

func TestPrincipalWithoutKeyIsUnauthorized(t *testing.T) {
	s := &Service{Metrics: metrics.New("test")}
	ctx := t.Context()
	var principal auth.Principal
	request := &record.CallRequest{Device: "door", Method: "unlock"}
	var startResult, submitResult record.CallResult
	s.Submit(principal, &Input{CallRequest: *request}, func(result record.CallResult) { submitResult = result })
	s.Start(principal, request, func(result record.CallResult) { startResult = result })
	for operation, err := range map[string]error{
		"Submit":         submitResult.Err,
		"Start":          startResult.Err,
		"CheckTarget":    s.CheckTarget(principal, request),
		"Get":            getError(s.Get(ctx, principal, "id")),
		"Wait":           getError(s.Wait(ctx, principal, "id", 0)),
		"ListPage":       getError(s.ListPage(ctx, principal, record.Query{}, 1)),
		"Cancel":         getError(s.Cancel(ctx, principal, "id")),
		"Watch":          getError(s.Watch(ctx, principal, events.StreamOptions{})),
		"Hide":           s.Hide(ctx, principal, "id"),
		"EachPersistent": s.EachPersistent(ctx, principal, "door", nil),
	} {
		if !errors.Is(err, errNoKey) {
			t.Errorf("%s returned %v, expected %v", operation, err, errNoKey)
		}
	}
}

func TestPrepareLimitsTheMethodInBothDialects(t *testing.T) {
	s := &Service{Ordinary: DefaultTimeouts()}
	principal := auth.Principal{Key: &auth.Key{Role: auth.Admin}}
	for _, isLenient := range []bool{false, true} {
		for _, length := range []int{maxMethodBytes, maxMethodBytes + 1} {
			err := s.Prepare(principal, &Input{Method: strings.Repeat("m", length), IsLenient: isLenient})
			if (err != nil) != (length > maxMethodBytes) {
				t.Errorf("lenient %t: a method of %d bytes got %v", isLenient, length, err)
			}
		}
	}
}
