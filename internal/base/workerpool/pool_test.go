package workerpool

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestPoolRunsBlockingJobsUpToMaxWorkers(t *testing.T) {
	const jobs = 50
	for _, maxWorkers := range []int{1, 7, Unlimited} {
		synctest.Test(t, func(t *testing.T) {
			p, release := New(maxWorkers), make(chan struct{})
			var started atomic.Int32
			for range jobs {
				p.Add(func() {
					started.Add(1)
					<-release
				})
			}
			synctest.Wait()
			if int(started.Load()) != min(maxWorkers, jobs) {
				t.Errorf("with %d workers, %d jobs started", maxWorkers, started.Load())
			}
			close(release)
			p.Wait()
			if started.Load() != jobs {
				t.Errorf("with %d workers, %d jobs ran", maxWorkers, started.Load())
			}
		})
	}
}

func TestPoolWithOneWorkerPreservesOrder(t *testing.T) {
	p, seen := New(1), make([][]int, 8)
	var producers sync.WaitGroup
	for producer := range seen {
		producers.Go(func() {
			for i := range 1000 {
				p.Add(func() { seen[producer] = append(seen[producer], i) })
			}
		})
	}
	producers.Wait()
	p.Wait()
	for producer, jobs := range seen {
		if len(jobs) != 1000 || !slices.IsSorted(jobs) {
			t.Errorf("producer %d: %d jobs ran, sorted: %v", producer, len(jobs), slices.IsSorted(jobs))
		}
	}
}
