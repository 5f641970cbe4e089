package jobs

import (
	"context"
	"slices"

	"github.com/twoway/twoway/internal/transport"
)

// MaxPlannedTargets bounds the targets that a dry run lists.
const MaxPlannedTargets = 100_000

// PlannedTarget is a target of a dry run. Its Stage holds if no device connects or disconnects.
type PlannedTarget struct {
	Device   string
	Stage    int
	IsOnline bool
}

// planJob assigns targets to stages as a runner would, the online ones first.
func (s *Service) planJob(ctx context.Context, job *StoredJob, targets targetSource) (Creation, error) {
	var online, offline []PlannedTarget
	var total, onlineCount int
	err := targets(ctx, func(ids []string) error {
		total += len(ids)
		problems, err := s.Devices.Status.GetProblems(ids)
		for i, problem := range problems {
			target := PlannedTarget{Device: ids[i], IsOnline: problem == transport.NoProblem}
			list := &offline
			if target.IsOnline {
				list = &online
				onlineCount++
			}
			if len(*list) < MaxPlannedTargets {
				*list = append(*list, target)
			}
		}
		return err
	})
	if err != nil {
		return Creation{}, err
	}
	job.setTargetCount(total)
	planned := slices.Concat(online, offline[:min(len(offline), MaxPlannedTargets-len(online))])
	unassigned := planned
	for stageIndex, size := range job.StageSizes {
		size = min(size, len(unassigned))
		for i := range size {
			unassigned[i].Stage = stageIndex + 1
		}
		unassigned = unassigned[size:]
	}
	return Creation{Job: &job.Job, Targets: planned, OnlineCount: onlineCount}, nil
}
