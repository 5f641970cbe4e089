// Package workerpool runs blocking work on behalf of callers that must not block.
package workerpool

import (
	"math"
	"runtime"
	"slices"
	"sync"
)

// Unlimited is the maxWorkers of a Pool whose jobs must never wait for a blocked job.
const Unlimited = math.MaxInt

// Pool starts jobs in FIFO order. A worker runs consecutive jobs, which avoids allocating and growing a stack for each.
type Pool struct {
	maxWorkers int

	mu               sync.Mutex
	wakeUp           sync.Cond // for idle workers, or else for Wait, which first releases them
	jobs             []func()  // those from nextJob on are queued
	nextJob          int
	workerCount      int
	idleCount        int
	maxIdleCount     int
	isWorkerStarting bool // a worker has been started or woken, but has not yet taken a job
}

// New returns a Pool that runs at most maxWorkers jobs concurrently, and has goroutines only while it has jobs.
func New(maxWorkers int) *Pool {
	p := &Pool{maxWorkers: maxWorkers}
	p.wakeUp.L = &p.mu
	return p
}

// NewResident returns an Unlimited Pool for short, frequent jobs. It keeps a few idle workers, whose stacks have
// grown already, until Wait or ReleaseIdleWorkers is called.
func NewResident() *Pool {
	p := New(Unlimited)
	p.maxIdleCount = 2 * runtime.GOMAXPROCS(0)
	return p
}

// Add queues job. It never blocks, and may be called under any lock.
func (p *Pool) Add(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs = append(p.jobs, job)
	p.startWorkerLocked()
}

// startWorkerLocked keeps one worker starting while jobs are queued, in case the running workers block.
func (p *Pool) startWorkerLocked() {
	switch {
	case p.nextJob == len(p.jobs) || p.isWorkerStarting:
	case p.idleCount > 0:
		p.idleCount--
		p.isWorkerStarting = true
		p.wakeUp.Signal()
	case p.workerCount < p.maxWorkers:
		p.workerCount++
		p.isWorkerStarting = true
		go p.runWorker()
	}
}

func (p *Pool) runWorker() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		p.isWorkerStarting = false
		p.runJobsLocked()
		if p.idleCount >= p.maxIdleCount {
			break
		}
		p.idleCount++
		p.wakeUp.Wait()
	}
	p.workerCount--
	if p.workerCount == 0 {
		p.jobs = nil
		p.wakeUp.Broadcast()
	}
}

func (p *Pool) runJobsLocked() {
	for p.nextJob < len(p.jobs) {
		job := p.takeJobLocked()
		p.startWorkerLocked()
		p.mu.Unlock()
		job()
		p.mu.Lock()
	}
}

// takeJobLocked reuses the array of jobs once half of it has been taken.
func (p *Pool) takeJobLocked() (job func()) {
	job = p.jobs[p.nextJob]
	p.jobs[p.nextJob] = nil
	p.nextJob++
	if 2*p.nextJob >= len(p.jobs) {
		p.jobs = slices.Delete(p.jobs, 0, p.nextJob)
		p.nextJob = 0
	}
	return job
}

// ReleaseIdleWorkers makes p a Pool without idle workers.
func (p *Pool) ReleaseIdleWorkers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.maxIdleCount = 0
	p.idleCount = 0
	p.wakeUp.Broadcast()
}

// Wait blocks until every job has finished.
func (p *Pool) Wait() {
	p.ReleaseIdleWorkers()
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.workerCount > 0 {
		p.wakeUp.Wait()
	}
}
