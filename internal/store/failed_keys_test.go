package store

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func TestFailedOrOpenKeysAreThoseInRangeThatMayHaveRun(t *testing.T) {
	var records []*record.Record
	addCall := func(keyName, key string, state record.State, delivery rpc.Delivery) {
		r := newStoredCall(keyName, "pump")
		r.IdempotencyKey = key
		r.State = state
		r.Delivery = delivery
		records = append(records, r)
	}
	var expected []string
	for index := range keyPageSize + 1 {
		expected = append(expected, fmt.Sprintf("k\nfailed-%04d", index))
		addCall("app", expected[index], record.Failed, rpc.Acknowledged)
	}
	expected = append(expected, "k\nopen")
	addCall("app", "k\nopen", record.Running, rpc.Sent)
	addCall("app", "k\nby-timeout-in-queue", record.Failed, rpc.NotSent)
	addCall("app", "k\nsucceeded", record.Succeeded, rpc.Acknowledged)
	addCall("app", "k", record.Failed, rpc.Sent)
	addCall("app", "k2\nfailed", record.Failed, rpc.Sent)
	addCall("other", "k\nfailed", record.Failed, rpc.Sent)

	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			s := openCallStore(t, kind)
			insertCalls(t, s, records)
			var keys []string
			must(t, s.EachFailedOrOpenKey(t.Context(), "app", "k\n", "k\v", func(key string) { keys = append(keys, key) }))
			if !slices.Equal(keys, expected) {
				t.Errorf("the keys are %q, expected %q", keys, expected)
			}
		})
	}
}
