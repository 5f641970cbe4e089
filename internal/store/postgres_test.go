package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/rpc"
)

const ampleStorage = 1 << 30

func openTestPostgres(t *testing.T, url string, timeout time.Duration) *Store {
	t.Helper()
	s, err := openPostgres(t.Context(), url, timeout)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func openTwoNodes(t *testing.T) [2]*Store {
	url := pgtest.Start(t).URL()
	return [2]*Store{openTestPostgres(t, url, queryTimeout), openTestPostgres(t, url, queryTimeout)}
}

func newCommand() *record.Record {
	r := record.New(&rpc.Request{ID: rpc.NewID(), Device: "lamp"}, time.Now())
	r.PersistedState = &record.PersistedState{Persistent: true}
	return r
}

func countAttempt(r *record.Record) bool {
	r.Attempts++
	return true
}

func runConcurrently(t *testing.T, count int, work func(i int) error) {
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() {
			if err := work(i); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func retryUntilSuccess(t *testing.T, operation func() error) {
	t.Helper()
	for deadline := time.Now().Add(15 * time.Second); operation() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			must(t, operation())
		}
	}
}

func TestConcurrentStartsShareOneSalt(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	var salts [4]string
	runConcurrently(t, len(salts), func(i int) error {
		s, err := OpenPostgres(t.Context(), url)
		if err != nil {
			return err
		}
		salts[i], err = s.GetOrCreateSalt(t.Context(), "one")
		return errors.Join(err, s.Close())
	})
	if one := salts[0]; one == "" || salts != [4]string{one, one, one, one} {
		t.Errorf("the salts are %q", salts)
	}
}

func TestOnlyTheNextSchemaIsAccepted(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	s := openTestPostgres(t, url, queryTimeout)
	const upgrade = `INSERT INTO goose_db_version (version_id, is_applied)
		SELECT max(version_id) + 1, true FROM goose_db_version`
	_, err := s.writer.pool.Exec(upgrade)
	must(t, err)
	openTestPostgres(t, url, queryTimeout)
	_, err = s.writer.pool.Exec(upgrade)
	must(t, err)
	if _, err := OpenPostgres(t.Context(), url); err == nil || !strings.Contains(err.Error(), "format version") {
		t.Errorf("got %v", err)
	}
}

func TestErrorsShowNoPassword(t *testing.T) {
	t.Parallel()
	_, address, _ := strings.Cut(pgtest.Start(t).URL(), "@")
	for _, login := range []string{
		"postgres://twoway:hunter2", "postgres://twoway:%hunter2", "postgres://twoway:a@hunter2",
		"postgres://twoway:1/hunter2", "twoway:hunter2",
	} {
		if _, err := OpenPostgres(t.Context(), login+"@"+address); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", login, err)
		}
	}
}

func TestUnresponsiveServerTimesOutAndRecoversAfterRestart(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	proxy := server.Proxy()
	s := openTestPostgres(t, proxy.URL(), time.Second)
	kept := newCommand()
	must(t, s.AddCall(kept, record.AddConditions{MaxQueued: 1, MaxStored: ampleStorage}))
	proxy.DropTraffic()
	runConcurrently(t, 100, func(i int) (err error) {
		if i%2 == 0 {
			_, err = s.Call(t.Context(), kept.ID)
		} else {
			_, _, err = s.ChangeCall(kept.ID, countAttempt)
		}
		if err == nil {
			return errors.New("a query to an unresponsive server succeeded")
		}
		return nil
	})
	proxy.Restore()
	server.Restart()
	retryUntilSuccess(t, func() error {
		r, _, err := s.ChangeCall(kept.ID, countAttempt)
		if err == nil && r == nil {
			t.Error("the command was lost")
		}
		return err
	})
}

func TestFrozenNodeLosesItsLocks(t *testing.T) {
	t.Parallel()
	nodes := openTwoNodes(t)
	r := newCommand()
	must(t, nodes[0].AddCall(r, record.AddConditions{MaxQueued: 1, MaxStored: ampleStorage}))
	frozen, resume, ended := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		_, _, err := nodes[0].ChangeCall(r.ID, func(*record.Record) bool {
			close(frozen)
			<-resume
			return true
		})
		ended <- err
	}()
	<-frozen
	_, _, err := nodes[1].ChangeCall(r.ID, countAttempt)
	close(resume)
	frozenErr := <-ended
	if err != nil || frozenErr == nil {
		t.Errorf("the other node got %v, and the frozen one %v", err, frozenErr)
	}
}

func TestTwoNodesLoseNoChangeAndKeepOneQueueLimit(t *testing.T) {
	t.Parallel()
	nodes := openTwoNodes(t)
	const maxQueued = 70
	var accepted atomic.Int64
	runConcurrently(t, 200, func(i int) error {
		err := nodes[i%2].AddCall(newCommand(), record.AddConditions{MaxQueued: maxQueued, MaxStored: ampleStorage})
		if err == nil {
			accepted.Add(1)
		} else if apierror.AsError(err).Code == apierror.DeviceBusy {
			return nil
		}
		return err
	})
	var queue []*record.Record
	readQueue := func() {
		queue = nil
		must(t, nodes[0].EachQueued(t.Context(), "lamp", func(r *record.Record) bool {
			queue = append(queue, r)
			return true
		}))
	}
	readQueue()
	if accepted.Load() != maxQueued || len(queue) != maxQueued {
		t.Fatalf("%d were accepted, and %d are queued", accepted.Load(), len(queue))
	}
	runConcurrently(t, 10*maxQueued, func(i int) error {
		_, _, err := nodes[i%2].ChangeCall(queue[i/10].ID, countAttempt)
		return err
	})
	readQueue()
	for _, r := range queue {
		if r.Attempts != 10 {
			t.Fatalf("%d of 10 changes were kept", r.Attempts)
		}
	}
}

func TestDeadlockIsRetried(t *testing.T) {
	t.Parallel()
	nodes := openTwoNodes(t)
	var firstLocks sync.WaitGroup
	firstLocks.Add(2)
	runConcurrently(t, 2, func(i int) error {
		waitForBothLocks := sync.OnceFunc(func() { firstLocks.Done(); firstLocks.Wait() })
		return nodes[i].writeBatched("", func(ctx context.Context, tx *transaction) error {
			const lock = "SELECT pg_advisory_xact_lock($1)"
			err := tx.exec(ctx, lock, i)
			waitForBothLocks()
			return errors.Join(err, tx.exec(ctx, lock, 1-i))
		})
	})
}

func TestDeletedCallsReleaseStorage(t *testing.T) {
	t.Parallel()
	s := openTestPostgres(t, pgtest.Start(t).URL(), queryTimeout)
	conditions := record.AddConditions{MaxQueued: 9, MaxStored: 100_000}
	first, second := newCommand(), newCommand()
	first.Params, second.Params = make([]byte, 60_000), make([]byte, 60_000)
	must(t, s.AddCall(first, conditions))
	s.usage.measuredAt = time.Time{}
	err := s.AddCall(second, conditions)
	if err == nil || !strings.Contains(err.Error(), "maxStored") {
		t.Fatalf("got %v", err)
	}
	must(t, s.DeleteCalls([]string{first.ID}, time.Now()))
	retryUntilSuccess(t, func() error { return s.AddCall(second, conditions) })
}

func TestBothDatabasesCompareTextBytewise(t *testing.T) {
	t.Parallel()
	for _, s := range []*Store{openTestSQLite(t, t.TempDir()), openTestPostgres(t, pgtest.Start(t).URL(), queryTimeout)} {
		ids := []string{"B", "_", "a", "a-b", "aa", "é"}
		_, err := s.ChangeRegistry(t.Context(), "", func(_ context.Context, w registry.Writer) (err error) {
			for _, id := range ids {
				device := &registry.Device{ID: id, UUID: id, TokenHash: auth.HashSecret(id), Topic: "x/" + id}
				err = errors.Join(err, w.ReplaceDevice(t.Context(), nil, device))
			}
			return err
		})
		must(t, err)
		var listed []string
		must(t, s.EachDevice(t.Context(), registry.DeviceQuery{TopicPrefix: "x"}, func(d *registry.Device) bool {
			listed = append(listed, d.ID)
			return true
		}))
		if fmt.Sprint(listed) != fmt.Sprint(ids) {
			t.Errorf("listed %q", listed)
		}
		for _, impossible := range []string{"\x00", "\xff"} {
			if r, err := s.FindCallAwaitingReply(t.Context(), "a", impossible); r != nil || err != nil {
				t.Errorf("%q: got %v, %v", impossible, r, err)
			}
		}
	}
}
