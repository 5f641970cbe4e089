package record

import (
	"strconv"
	"testing"

	"github.com/twoway/twoway/rpc"
)

func TestFloodEvictsNoRecordOfAnotherKeyDeviceOrOutcome(t *testing.T) {
	success := Record{Key: "app", Device: "door", State: Succeeded, Delivery: rpc.Acknowledged}
	inDoubt := Record{Key: "app", Device: "door", State: Failed, Delivery: rpc.Sent}
	otherName := findNameInOtherBucket("app", "door")
	for name, test := range map[string]struct {
		retained Record
		change   func(flood *Record, index int)
	}{
		"rejections": {inDoubt, func(flood *Record, _ int) { flood.Delivery = rpc.NotSent }},
		"timeouts of one key": {inDoubt, func(flood *Record, index int) {
			flood.Key = otherName
			flood.Device = strconv.Itoa(index)
		}},
		"successes of one key": {success, func(flood *Record, _ int) { flood.Key = otherName }},
		"large replies of one device": {success, func(flood *Record, _ int) {
			flood.Device = otherName
			flood.Body = make([]byte, 20<<10)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			tracker, _ := newTestTracker(Settings{Count: 100, Bytes: 1 << 20})
			cacheRecord := func(r Record) (id string) {
				r.ID = rpc.NewID()
				tracker.cacheLocked(&r)
				return r.ID
			}
			var expectedIDs []string
			for range 40 {
				expectedIDs = append(expectedIDs, cacheRecord(test.retained))
			}
			var lastID string
			for index := range 1000 {
				flood := test.retained
				test.change(&flood, index)
				lastID = cacheRecord(flood)
			}
			for _, id := range append(expectedIDs, lastID) {
				if !tracker.HasLocal(id) {
					t.Fatalf("call %s was evicted", id)
				}
			}
		})
	}
}

func findNameInOtherBucket(key, device string) string {
	var counter weightCounter
	counter.add(key, 1)
	counter.add(device, 1)
	for index := 0; ; index++ {
		name := "other-" + strconv.Itoa(index)
		bucket := counter.add(name, 0)
		if counter.weights[bucket] == 0 {
			return name
		}
	}
}
