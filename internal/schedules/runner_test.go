package schedules_test

import (
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/schedules"
)

const missedReason = "missed by more than the startingDeadline of 1h0m0s"

func TestThreeNodesCreateOneJobForSkippedLocalTime(t *testing.T) {
	runWithFixture(t, func(_ *testing.T, f *fixture) {
		f.sleepUntil("03-25 00:00:00")
		f.createSchedule("30 2 * * *", "Europe/Berlin")
		for range 3 {
			f.startNode()
		}
		f.sleepUntil("03-27 12:00:00")
		f.assertJobTimes("03-25 01:30:00", "03-26 01:30:00", "03-27 00:30:00")
		f.assertLatestRuns("03-27 00:30:00 started 2", "03-26 01:30:00 started 1", "03-25 01:30:00 started 0")
	})
}

func TestRestartInRepeatedHourCreatesNoSecondJob(t *testing.T) {
	runWithFixture(t, func(_ *testing.T, f *fixture) {
		f.sleepUntil("10-28 00:00:00")
		f.createSchedule("30 2 * * *", "Europe/Berlin")
		_, kill := f.startNode()
		f.sleepUntil("10-29 01:10:00")
		kill()
		service, _ := f.startNode()
		f.setPaused(service, true)
		f.setPaused(service, false)
		f.sleepUntil("10-30 12:00:00")
		f.assertJobTimes("10-28 00:30:00", "10-29 00:30:00", "10-30 01:30:00")
	})
}

func TestCrashAfterJobCreationIsRecordedAsStarted(t *testing.T) {
	for name, restartAt := range map[string]string{"at once": "01-01 03:00:01", "after the deadline": "01-01 09:00:00"} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, func(_ *testing.T, f *fixture) {
				f.createSchedule("0 3 * * *", "")
				_, kill := f.startNode()
				f.update(func() { f.afterJob = kill })
				f.sleepUntil(restartAt)
				f.assertLatestRuns("01-01 03:00:00 starting ")
				f.startNode()
				f.sleepUntil("01-01 12:00:00")
				f.assertJobTimes("01-01 03:00:00")
				f.assertLatestRuns("01-01 03:00:00 started 0")
			})
		})
	}
}

func TestLongDowntimeCreatesOneJobAndBoundedRuns(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.createSchedule("0,30 * * * *", "")
		f.sleepUntil("12-01 12:10:00")
		f.startNode()
		f.assertJobTimes("12-01 12:10:00")
		runCount := f.assertLatestRuns("12-01 12:00:00 skipped the previous run, which was late, had not ended",
			"12-01 11:30:00 started 0", "12-01 11:00:00 skipped "+missedReason)
		if expected := schedules.DefaultSettings().MaxRunCount; runCount != expected {
			t.Errorf("the schedule has %d runs, expected %d", runCount, expected)
		}
		f.sleepUntil("12-01 12:30:00")
		f.assertLatestRuns("12-01 12:30:00 started 1")
	})
}

func TestOccurrenceIsSkippedWhilePredecessorRuns(t *testing.T) {
	runWithFixture(t, func(_ *testing.T, f *fixture) {
		f.jobDuration = 150 * time.Minute
		f.createSchedule("@hourly", "")
		f.startNode()
		f.sleepUntil("01-01 04:00:00")
		const skipped = " skipped the previous job, 0, had not ended"
		f.assertLatestRuns("01-01 04:00:00 started 1", "01-01 03:00:00"+skipped, "01-01 02:00:00"+skipped)
	})
}

func TestRejectedJobIsRecordedAndNotRetried(t *testing.T) {
	runWithFixture(t, func(_ *testing.T, f *fixture) {
		f.createSchedule("@hourly", "")
		f.errBeforeJob = apierror.Invalidf("no device matches")
		f.startNode()
		f.sleepUntil("01-01 01:00:00")
		f.update(func() { f.errBeforeJob = nil })
		f.sleepUntil("01-01 02:00:00")
		f.assertLatestRuns("01-01 02:00:00 started 0", "01-01 01:00:00 failed no device matches")
	})
}

func TestUnavailableJobServiceIsRetriedUntilDeadlineOrPause(t *testing.T) {
	runWithFixture(t, func(_ *testing.T, f *fixture) {
		setOutage := func() { f.errBeforeJob = apierror.Errorf(apierror.Unavailable, "the database failed") }
		endOutage := func() { f.errBeforeJob = nil }
		fields := schedules.Change{Cron: new("@hourly"), StartingDeadline: new(20 * time.Second)}
		service, _ := f.startNode()
		if _, err := service.Create(f.t.Context(), f.principal, scheduleName, fields, false); err != nil {
			f.t.Fatal(err)
		}
		f.update(setOutage)
		f.sleepUntil("01-01 02:00:07")
		f.assertLatestRuns("01-01 02:00:00 starting the database failed", "01-01 01:00:00 failed the database failed")
		f.update(endOutage)
		f.sleepUntil("01-01 02:30:00")
		f.assertLatestRuns("01-01 02:00:00 started 0")

		f.update(setOutage)
		f.sleepUntil("01-01 03:00:01")
		f.setPaused(service, true)
		f.setPaused(service, false)
		f.update(endOutage)
		f.sleepUntil("01-01 03:30:00")
		f.assertLatestRuns("01-01 03:00:00 skipped the schedule was paused")
		f.assertJobTimes("01-01 02:00:10")
	})
}

func TestOccurrencesDuringPauseNeverRun(t *testing.T) {
	runWithFixture(t, func(_ *testing.T, f *fixture) {
		f.createSchedule("@hourly", "")
		service, _ := f.startNode()
		f.setPaused(service, true)
		f.sleepUntil("01-01 02:10:00")
		f.setPaused(service, false)
		f.sleepUntil("01-01 03:00:00")
		f.assertJobTimes("01-01 03:00:00")
	})
}

func TestIdleSingleNodeRunsNoQuery(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.createSchedule("0 3 * * *", "")
		f.startNode()
		f.update(func() { f.dueQueryCount = 0 })
		f.sleepUntil("01-01 02:59:59")
		f.update(func() {
			if f.dueQueryCount != 0 {
				t.Errorf("the runner made %d queries before the occurrence, expected 0", f.dueQueryCount)
			}
		})
	})
}

func TestSlowCreationIsRecordedAfterAnotherNodeHasSkippedItsRun(t *testing.T) {
	runWithFixture(t, func(_ *testing.T, f *fixture) {
		fields := schedules.Change{Cron: new("@hourly"), StartingDeadline: new(time.Second)}
		if _, err := f.newService().Create(f.t.Context(), f.principal, scheduleName, fields, false); err != nil {
			f.t.Fatal(err)
		}
		f.createDuration = 20 * time.Second
		f.startNode()
		f.sleepUntil("01-01 01:00:10")
		f.startNode()
		f.assertLatestRuns("01-01 01:00:00 skipped missed by more than the startingDeadline of 1s")
		f.sleepUntil("01-01 01:30:00")
		f.assertJobTimes("01-01 01:00:20")
		f.assertLatestRuns("01-01 01:00:00 started 0")
	})
}

func TestEditedTimesReplaceTheNextOccurrence(t *testing.T) {
	runWithFixture(t, func(_ *testing.T, f *fixture) {
		f.createSchedule("0 3 * * *", "")
		service, _ := f.startNode()
		f.sleepUntil("01-01 03:00:00")
		f.applyChange(service, schedules.Change{Cron: new("0 3,5 * * *")})
		f.sleepUntil("01-01 06:00:00")
		f.applyChange(service, schedules.Change{TimeZone: new("Europe/Berlin")})
		f.sleepUntil("01-02 03:30:00")
		f.assertJobTimes("01-01 03:00:00", "01-01 05:00:00", "01-02 02:00:00")
	})
}

func TestEditWaitsForStartingRun(t *testing.T) {
	runWithFixture(t, func(t *testing.T, f *fixture) {
		f.createSchedule("@hourly", "")
		f.errBeforeJob = apierror.Errorf(apierror.Unavailable, "the database failed")
		service, _ := f.startNode()
		f.sleepUntil("01-01 01:00:01")
		change := schedules.Change{Cron: new("@daily")}
		_, err := service.Update(t.Context(), f.principal, scheduleName, change, false)
		if err == nil || apierror.AsError(err).Code != apierror.NotCancellable {
			t.Errorf("the edit returned %v, expected not_cancellable", err)
		}
		f.update(func() { f.errBeforeJob = nil })
		f.applyChange(service, change)
		f.sleepUntil("01-02 00:00:00")
		f.assertJobTimes("01-01 01:00:15", "01-02 00:00:00")
	})
}
