package store

import (
	"errors"
	"testing"
	"time"

	"github.com/twoway/twoway/internal/jobs"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func addTestJob(t *testing.T, s *Store, keyID string, weight int) (id string) {
	t.Helper()
	job := &jobs.StoredJob{Job: jobs.Job{ID: rpc.NewID(), State: jobs.Running}, KeyID: keyID, Weight: weight}
	must(t, s.AddJobPages(t.Context(), job.ID, 0, [][]string{{"pump", "valve"}}))
	_, err := s.AddJob(t.Context(), job, func(jobs.Usage) error { return nil })
	must(t, err)
	return job.ID
}

func changeTestJob(t *testing.T, s *Store, id string, state jobs.State, results ...jobs.Result) {
	t.Helper()
	_, err := s.ChangeJob(t.Context(), id, func(job *jobs.StoredJob) (jobs.ResultChanges, error) {
		job.State = state
		if state.IsFinal() {
			job.EndedAt = time.Now()
		}
		return jobs.ResultChanges{Saved: results}, nil
	})
	must(t, err)
}

func TestJobCallIsStoredAsSentOnlyForItsRunningResult(t *testing.T) {
	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			s := openCallStore(t, kind)
			id := addTestJob(t, s, "", 1)
			newResult := func(device string) jobs.Result {
				return jobs.Result{Device: device, State: jobs.TargetRunning, Delivery: rpc.NotSent, TransactionID: rpc.NewID()}
			}
			assertClaim := func(result jobs.Result, expected error) {
				t.Helper()
				r := record.New(&rpc.Request{ID: result.TransactionID, Device: result.Device}, time.Now())
				r.PersistedState = &record.PersistedState{DeliveryOptions: record.DeliveryOptions{Job: id}}
				r.MarkSent("node", "1", time.Now(), time.Minute)
				if err := s.AddCall(r, record.AddConditions{MaxStored: 1 << 30}); !errors.Is(err, expected) {
					t.Errorf("storing the call to %s returned %v, expected %v", result.Device, err, expected)
				}
			}
			pump := newResult("pump")
			valve := newResult("valve")
			changeTestJob(t, s, id, jobs.Paused, pump, valve)
			assertClaim(pump, jobs.ErrFenced)
			changeTestJob(t, s, id, jobs.Running)
			assertClaim(newResult("pump"), jobs.ErrFenced)
			assertClaim(pump, nil)

			calls, err := s.FenceJobCalls(t.Context(), id, []jobs.Result{pump, valve})
			must(t, err)
			if !calls[0].IsClaimed || calls[0].Record == nil || calls[1].IsClaimed {
				t.Errorf("the calls are %+v, expected only the first to be claimed", calls)
			}
			assertClaim(valve, jobs.ErrFenced)
		})
	}
}

func TestPruningDeletesOnlyAKeysOldestEndedJobs(t *testing.T) {
	for _, kind := range callStoreKinds {
		t.Run(kind, func(t *testing.T) {
			s := openCallStore(t, kind)
			open := addTestJob(t, s, "a", 100)
			oldest := addTestJob(t, s, "a", 100)
			newest := addTestJob(t, s, "a", 100)
			otherKey := addTestJob(t, s, "b", 100)
			for _, id := range []string{otherKey, oldest, newest} {
				changeTestJob(t, s, id, jobs.Succeeded, jobs.Result{Device: "pump", State: jobs.TargetSucceeded})
			}
			must(t, s.AddJobPages(t.Context(), rpc.NewID(), 0, [][]string{{"draft"}}))
			must(t, s.PruneJobs(t.Context(), time.Now().Add(-time.Hour), 200))
			for id, isExpected := range map[string]bool{open: true, oldest: false, newest: true, otherKey: true} {
				job, err := s.FindJob(t.Context(), id)
				must(t, err)
				if (job != nil) != isExpected {
					t.Errorf("the job %s is %+v, expected it to exist: %t", id, job, isExpected)
				}
			}
			for table, expected := range map[string]int64{"jobs": 4, "job_pages": 4, "job_params": 3, "job_results": 2} {
				rowCount, err := countRows(t.Context(), s.reader, table)
				must(t, err)
				if rowCount != expected {
					t.Errorf("%s has %d rows, expected %d", table, rowCount, expected)
				}
			}
		})
	}
}
