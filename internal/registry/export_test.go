package registry

import "context"

// WaitForReplay exposes waitForReplay.
func (d *Devices) WaitForReplay(ctx context.Context) error { return d.waitForReplay(ctx) }

// SetMaxCount replaces maxSignOuts.
func (s *Sessions) SetMaxCount(maxCount int) { s.maxCount = maxCount }

// Save is Import for a slice.
func (d *Devices) Save(ctx context.Context, changes []DeviceChange, dryRun bool) (SaveResult, error) {
	return d.Import(ctx, func(yield func(DeviceChange, error) bool) {
		for _, change := range changes {
			if !yield(change, nil) {
				return
			}
		}
	}, dryRun)
}
