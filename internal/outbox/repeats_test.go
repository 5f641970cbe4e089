package outbox_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

var keyedOptions = record.DeliveryOptions{IdempotencyKey: "k"}

func (n *node) assertStoredCount(expected int) {
	n.t.Helper()
	summaries, err := n.store.ListCallSummaries(n.t.Context(), record.SummaryQuery{}, 100)
	if err != nil || len(summaries) != expected {
		n.t.Errorf("%d calls are stored, expected %d; the error is %v", len(summaries), expected, err)
	}
}

func TestRepeatFreesItsSlotAtItsDisconnectOrTimeout(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	first := n.submit("on", keyedOptions)
	command := n.receiveCommand()
	for range 20 {
		repeat, canceler := n.submitCancelable("on", keyedOptions)
		n.waitForWaitingCount(1)
		canceler.Cancel()
		n.assertFailure(repeat, apierror.Cancelled, rpc.Sent)
		n.waitForWaitingCount(0)
	}
	n.timeout = time.Millisecond
	n.assertFailure(n.submit("on", keyedOptions), apierror.Timeout, rpc.Sent)
	n.waitForWaitingCount(0)
	n.sendReply(command)
	if result := receiveWithTimeout(t, first); result.Err != nil {
		t.Error(result.Err)
	}
}

func TestWaitingRepeatsCountAgainstTheirKeysLimits(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	n.key = rpc.Quota{Name: "app", MaxInFlight: 1}
	_, first := n.submitCancelable("on", keyedOptions)
	command := n.receiveCommand()
	n.assertFailure(n.submit("on", keyedOptions), apierror.RateLimited, rpc.Sent)

	first.Cancel()
	n.key.Rate = 0.001
	repeat := n.submit("on", keyedOptions)
	n.waitForWaitingCount(1)
	n.key.MaxInFlight = 0
	n.assertFailure(n.submit("on", keyedOptions), apierror.RateLimited, rpc.Sent)
	n.sendReply(command)
	if result := receiveWithTimeout(t, repeat); !result.Replayed || string(result.Body) != "done" {
		t.Errorf("the repeat got %+v", result.Record)
	}
}

func TestRejectedKeyedCallStoresNothing(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	n.key = rpc.Quota{Name: "app", Rate: 0.001}
	first := n.submit("on", keyedOptions)
	n.sendReply(n.receiveCommand())
	receiveWithTimeout(t, first)
	for index := range 20 {
		options := record.DeliveryOptions{IdempotencyKey: strconv.Itoa(index)}
		n.assertFailure(n.submit("on", options), apierror.RateLimited, rpc.NotSent)
		n.assertFailure(n.submit("off", options), apierror.Conflict, rpc.NotSent)
	}
	n.assertStoredCount(1)
}

func TestIdempotencyKeyHasOneRow(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	n.isOffline.Store(true)
	for range 3 {
		results, canceler := n.submitCancelable("on", keyedOptions)
		n.waitForWaitingCount(1)
		canceler.Cancel()
		n.assertFailure(results, apierror.Cancelled, rpc.NotSent)
		n.assertStoredCount(1)
	}
}

func TestKeyedCallsToOneDeviceAreSentInTheOrderOfSubmission(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	const callCount = 50
	for index := range callCount {
		n.submit(strconv.Itoa(index), record.DeliveryOptions{IdempotencyKey: rpc.NewID()})
	}
	for index := range callCount {
		command := n.receiveCommand()
		if command.Method != strconv.Itoa(index) {
			t.Fatalf("command %s was sent at index %d", command.Method, index)
		}
		n.sendReply(command)
	}
}
