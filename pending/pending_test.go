package pending_test

import (
	"flag"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/twoway/twoway/pending"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line still overrides it
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func TestMapBehavesLikeAPlainMapWithDeadlines(t *testing.T) {
	type registration struct {
		waiter   int
		deadline time.Time
	}
	keys := rapid.SampledFrom([]pending.Key{
		{Device: "a", ID: "1"}, {Device: "a", ID: "2"}, {Device: "a", ID: "3"}, {Device: "a", ID: "4"},
		{Device: "b", ID: "1"},
	})
	seconds := rapid.Map(rapid.IntRange(1, 5), func(n int) time.Duration { return time.Duration(n) * time.Second })

	check := func(t *rapid.T) {
		var mu sync.Mutex
		timedOut, expectedTimedOut := map[int]int{}, map[int]int{}
		m := pending.New(func(waiter int) {
			mu.Lock()
			defer mu.Unlock()
			timedOut[waiter]++
		})
		model, newest := map[pending.Key]registration{}, 0

		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				key, timeout := keys.Draw(t, "key"), seconds.Draw(t, "timeout")
				newest++
				_, isInUse := model[key]
				if added := m.Add(key, newest, time.Now().Add(timeout)); added == isInUse {
					t.Fatalf("Add = %v for a key with isInUse = %v", added, isInUse)
				}
				if !isInUse {
					model[key] = registration{newest, time.Now().Add(timeout)}
				}
			},
			"set deadline": func(t *rapid.T) {
				key, deadline := keys.Draw(t, "key"), time.Now().Add(seconds.Draw(t, "timeout"))
				existing, ok := model[key]
				m.SetDeadline(key, existing.waiter, deadline)
				if ok {
					model[key] = registration{existing.waiter, deadline}
				}
			},
			"get": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				expected, expectedOK := model[key]
				if actual, ok := m.Get(key); actual != expected.waiter || ok != expectedOK {
					t.Fatalf("Get = %d, %v; expected %d, %v", actual, ok, expected.waiter, expectedOK)
				}
			},
			"remove": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				existing, ok := model[key]
				if actual := m.Remove(key, existing.waiter); actual != ok {
					t.Fatalf("Remove = %v, expected %v", actual, ok)
				}
				delete(model, key)
			},
			"remove with another waiter": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				if m.Remove(key, model[key].waiter-1) {
					t.Fatal("Remove removed the wrong waiter")
				}
			},
			"remove all": func(t *rapid.T) {
				var expected []int
				for _, existing := range model {
					expected = append(expected, existing.waiter)
				}
				actual := m.RemoveAll()
				slices.Sort(actual)
				slices.Sort(expected)
				if !slices.Equal(actual, expected) {
					t.Fatalf("RemoveAll = %v, expected %v", actual, expected)
				}
				clear(model)
			},
			"let time pass": func(t *rapid.T) {
				time.Sleep(seconds.Draw(t, "time"))
				for key, existing := range model {
					if !existing.deadline.After(time.Now()) {
						expectedTimedOut[existing.waiter] = 1
						delete(model, key)
					}
				}
			},
			"": func(t *rapid.T) {
				synctest.Wait()
				mu.Lock()
				defer mu.Unlock()
				if m.Len() != len(model) || !maps.Equal(timedOut, expectedTimedOut) {
					t.Fatalf("%d registered and %v timed out; expected %d and %v", m.Len(), timedOut, len(model), expectedTimedOut)
				}
			},
		})
	}
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, check) })
}

func TestWaiterIsRemovedExactlyOnceUnderRaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds, perRound = 20, 50
		var completionCounts [rounds * perRound]atomic.Int32
		m := pending.New(func(waiter int) { completionCounts[waiter].Add(1) })
		for round := range rounds {
			var racers sync.WaitGroup
			for waiter := round * perRound; waiter < (round+1)*perRound; waiter++ {
				key := pending.Key{Device: "lamp", ID: strconv.Itoa(waiter)}
				m.Add(key, waiter, time.Now().Add(time.Second))
				for range waiter % 3 {
					racers.Go(func() {
						time.Sleep(time.Second)
						if m.Remove(key, waiter) {
							completionCounts[waiter].Add(1)
						}
					})
				}
			}
			racers.Go(func() {
				time.Sleep(time.Second)
				for _, waiter := range m.RemoveAll() {
					completionCounts[waiter].Add(1)
				}
			})
			racers.Wait()
		}
		synctest.Wait()
		for waiter := range completionCounts {
			if n := completionCounts[waiter].Load(); n != 1 {
				t.Errorf("waiter %d was completed %d times", waiter, n)
			}
		}
	})
}
