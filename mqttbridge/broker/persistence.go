package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/internal/base/timeutil"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

const (
	// storageTimeout bounds each of the broker's own storage operations.
	storageTimeout = 5 * time.Second
	// writeInterval is the pause between two writes of everything that has changed.
	writeInterval = 250 * time.Millisecond
	// clusterPollInterval is how often a cluster node reads retained messages, renews its lease and adopts sessions.
	clusterPollInterval = time.Second
	// sweepInterval is how often expired retained messages are deleted.
	sweepInterval = 10 * time.Second

	// A transaction is full at either of these sizes, so that a call's write never waits long for one.
	maxTransactionRows  = 250
	maxTransactionBytes = 1 << 20
)

type transactionSize struct{ rowCount, byteCount int }

func (s *transactionSize) addRows(rowCount, byteCount int) {
	s.rowCount += rowCount
	s.byteCount += byteCount
}

func (s *transactionSize) isFull() bool {
	return s.rowCount >= maxTransactionRows || s.byteCount >= maxTransactionBytes
}

// persistence stores the retained messages and the applications' durable sessions in the background. It writes the
// difference between memory and storage, so a slow database builds no queue.
type persistence struct {
	broker     *Broker
	store      brokerstate.Store
	writerSlot *semaphore.Weighted // leaves the database's other write connections to calls

	retained *retainedSync
	sessions *sessionWriter
	adopter  *sessionAdopter

	pollers, writers taskGroup
}

func newPersistence(b *Broker) *persistence {
	p := &persistence{broker: b, store: b.Store, writerSlot: semaphore.NewWeighted(1)}
	p.retained = &retainedSync{persistence: p}
	p.sessions = &sessionWriter{persistence: p, writeSlot: semaphore.NewWeighted(1)}
	p.adopter = &sessionAdopter{persistence: p}
	return p
}

// LoadState loads the retained messages and the sessions that no other node holds, and from then on stores their
// changes until Close. Call it once, before Serve.
func (b *Broker) LoadState(ctx context.Context) error {
	p := b.persistence
	steps := []func(context.Context) error{p.retained.readChanges, p.adopter.adoptSessions}
	if b.isClusterNode() {
		steps = append([]func(context.Context) error{p.adopter.renewLease}, steps...)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return fmt.Errorf("loading the broker's retained messages and sessions: %w", err)
		}
	}
	p.runPeriodically(&p.writers, writeInterval, "store retained messages", p.retained.writeChanges)
	p.runPeriodically(&p.writers, writeInterval, "store applications' sessions", p.sessions.writeChanges)
	p.runPeriodically(&p.pollers, sweepInterval, "delete expired retained messages", p.retained.deleteExpired)
	if b.isClusterNode() {
		p.runPeriodically(&p.pollers, clusterPollInterval, "read retained messages", p.retained.readChanges)
		p.runPeriodically(&p.pollers, clusterPollInterval, "renew the lease on sessions", p.adopter.renewLease)
		p.runPeriodically(&p.pollers, clusterPollInterval, "adopt applications' sessions", p.adopter.adoptSessions)
	}
	return nil
}

func (b *Broker) isClusterNode() bool { return b.NodeID != "" }

// close stores everything that is unsaved, and releases the sessions. Call it once all connections are closed.
func (p *persistence) close() {
	ctx := context.Background()
	p.pollers.stopTasks()
	var leaseErr error
	if p.broker.isClusterNode() {
		leaseErr = p.adopter.handOverSessions(ctx)
	}
	p.writers.stopTasks()
	p.broker.applications.releaseSessions(func(string) bool { return true }, errShutdown)
	if err := errors.Join(leaseErr, p.retained.writeChanges(ctx), p.sessions.writeChanges(ctx)); err != nil {
		p.broker.Log.Error("cannot store the latest retained messages and sessions", "error", err)
	}
}

func runWithStorageTimeout(ctx context.Context, operation func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, storageTimeout)
	defer cancel()
	return operation(ctx)
}

// write runs one transaction at a time.
func (p *persistence) write(ctx context.Context, transact func(context.Context) error) error {
	if err := p.writerSlot.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.writerSlot.Release(1)
	return runWithStorageTimeout(ctx, transact)
}

// A taskGroup is a set of background goroutines that stop together.
type taskGroup struct {
	cancels []context.CancelFunc
	running sync.WaitGroup
}

func (g *taskGroup) stopTasks() {
	for _, cancel := range g.cancels {
		cancel()
	}
	g.running.Wait()
}

// runPeriodically calls task after each interval until group stops. It logs the first of consecutive errors.
func (p *persistence) runPeriodically(
	group *taskGroup, interval time.Duration, description string, task func(context.Context) error,
) {
	ctx, cancel := context.WithCancel(context.Background())
	group.cancels = append(group.cancels, cancel)
	group.running.Go(func() {
		wasFailing := false
		for timeutil.Sleep(ctx, interval) {
			err := task(ctx)
			if err != nil && !wasFailing && ctx.Err() == nil {
				p.broker.Log.Warn("the broker cannot "+description+", and is retrying", "error", err)
			}
			wasFailing = err != nil
		}
	})
}
