package server

import (
	"context"
	"sync"
	"time"

	"github.com/twoway/twoway/internal/schedules"
)

// scheduleCountTimeout keeps a stalled database from failing a scrape of the other metrics.
const scheduleCountTimeout = time.Second

func (s *Server) initSchedules(context.Context) error {
	readCount := func() (int, error) {
		ctx, cancel := context.WithTimeout(context.Background(), scheduleCountTimeout)
		defer cancel()
		return s.store.CountSchedules(ctx)
	}
	options := schedules.Options{
		Settings: s.config.Schedules, Store: s.store, Jobs: s.jobs, FindKey: s.keys.FindByName, Audit: s.audit, Log: s.log,
		CountRun: s.metrics.RegisterScheduleMetrics(readCount,
			string(schedules.Started), string(schedules.Skipped), string(schedules.Failed)),
	}
	s.topology.configureSchedules(&options)
	s.schedules = schedules.New(options)
	return nil
}

// startSchedules runs last, so that a node that fails to start creates no job.
func (s *Server) startSchedules(ctx context.Context) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var runner sync.WaitGroup
	runner.Go(func() { s.schedules.Run(ctx) })
	s.addCleanup(func() {
		cancel()
		runner.Wait()
	})
	return nil
}
