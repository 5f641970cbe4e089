package store

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/twoway/twoway/internal/record"
)

const testMaxStored = 4 << 20

// addSizedCall stores a call with a reply of 32 KiB.
func addSizedCall(s *Store, key, device string) error {
	r := newStoredCall(key, device)
	r.Body = make([]byte, 32<<10)
	return s.AddCall(r, record.AddConditions{MaxStored: testMaxStored})
}

// fillStore adds calls until one is rejected, and checks that the rejection names expectedOwner.
func fillStore(t *testing.T, addCall func(suffix string) error, expectedOwner string) {
	t.Helper()
	for index := range 1000 {
		err := addCall(strconv.Itoa(index))
		if err == nil {
			continue
		}
		if !strings.Contains(err.Error(), "records.maxStored") || !strings.Contains(err.Error(), expectedOwner) {
			t.Fatalf("got %v, expected a rejection of %s", err, expectedOwner)
		}
		return
	}
	t.Fatal("no call was rejected")
}

func TestOneKeyLeavesStorageToOthers(t *testing.T) {
	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := openCallStore(t, kind)
			fillStore(t, func(string) error { return addSizedCall(s, "app", "camera") }, `key "app" to device "camera"`)
			must(t, addSizedCall(s, "app", "door"))
			must(t, addSizedCall(s, "other", "camera"))
			fillStore(t, func(suffix string) error { return addSizedCall(s, "app", suffix) }, `key "app" are`)
			must(t, addSizedCall(s, "other", "door"))
		})
	}
}

func TestOneDeviceLeavesStorageToOthers(t *testing.T) {
	s := openCallStore(t, "SQLite")
	fillStore(t, func(suffix string) error { return addSizedCall(s, suffix, "camera") }, `calls to device "camera"`)
	must(t, addSizedCall(s, "0", "door"))
	fillStore(t, func(suffix string) error { return addSizedCall(s, suffix, suffix) }, "use all of")
}

func TestSharesIncludeCallsThatWereStoredEarlier(t *testing.T) {
	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := openCallStore(t, kind)
			earlier := newStoredCall("app", "camera")
			earlier.Body = make([]byte, testMaxStored*3/4)
			insertCalls(t, s, []*record.Record{earlier})
			must(t, addSizedCall(s, "other", "door"))
			retryUntilSuccess(t, func() error {
				s.usage.shares.mu.Lock()
				defer s.usage.shares.mu.Unlock()
				if s.usage.shares.scanning != nil {
					return errors.New("the scan has not ended")
				}
				return nil
			})
			must(t, addSizedCall(s, "other", "door"))
			if err := addSizedCall(s, "app", "camera"); err == nil {
				t.Error("the owner of the earlier call was not rejected")
			}
		})
	}
}
