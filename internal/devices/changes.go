package devices

import (
	"context"
	"iter"
	"log/slog"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// RestrictedImporter is registry.Devices.Import for a provisioner key.
type RestrictedImporter interface {
	Import(
		ctx context.Context, key *auth.Key, changes iter.Seq2[registry.DeviceChange, error], isDryRun bool,
	) (registry.SaveResult, error)
}

// Import creates or updates devices: all of them, or none. A provisioner only creates them.
// It may iterate over changes twice.
func (s *Service) Import(
	ctx context.Context, principal auth.Principal, changes iter.Seq2[registry.DeviceChange, error], isDryRun bool,
) (registry.SaveResult, error) {
	saved, err := s.importAs(ctx, principal.Key, changes, isDryRun)
	if err != nil || isDryRun {
		return saved, err
	}
	logDevice := s.Audit.LogChange
	if saved.Created+saved.Updated+saved.Unchanged != 1 {
		s.Audit.LogChange(principal, "devices imported",
			slog.Int("created", saved.Created), slog.Int("updated", saved.Updated),
			slog.Int("unchanged", saved.Unchanged), slog.Int("replacedTokens", saved.ReplacedTokens))
		if !s.Audit.IsVerbose() {
			return saved, nil
		}
		logDevice = s.Audit.LogChangeItem
	}
	for change, err := range changes {
		if err == nil {
			logDevice(principal, "device saved", describeChange(&change)...)
		}
	}
	return saved, nil
}

func (s *Service) importAs(
	ctx context.Context, key *auth.Key, changes iter.Seq2[registry.DeviceChange, error], isDryRun bool,
) (registry.SaveResult, error) {
	if err := key.CheckCreateDevices(); err != nil {
		return registry.SaveResult{}, err
	}
	if isAdmin := key.CheckAdmin() == nil; isAdmin {
		return s.Registry.Import(ctx, changes, isDryRun)
	}
	return s.Enrollment.Import(ctx, key, changes, isDryRun)
}

// Update changes a device that exists, and returns its token if one was generated.
func (s *Service) Update(ctx context.Context, principal auth.Principal, change registry.DeviceChange) (string, error) {
	if err := principal.CheckAdmin(); err != nil {
		return "", err
	}
	token, err := s.Registry.Update(ctx, change)
	if err != nil {
		return "", err
	}
	s.Audit.LogChange(principal, "device saved", describeChange(&change)...)
	return token, nil
}

// Delete removes a device and fails its open calls.
func (s *Service) Delete(ctx context.Context, principal auth.Principal, id string) error {
	if err := principal.CheckAdmin(); err != nil {
		return err
	}
	if err := s.Registry.Delete(ctx, id); err != nil {
		return err
	}
	s.Audit.LogChange(principal, "device deleted", slog.String("device", id))
	return nil
}

// describeChange names the fields that change sets, but not their values, which may be parts of a login.
func describeChange(change *registry.DeviceChange) []slog.Attr {
	details := []slog.Attr{slog.String("device", change.ID), slog.Any("fields", change.ChangedFields())}
	if change.TokenGrace != nil && *change.TokenGrace > 0 {
		details = append(details, slog.String("grace", change.TokenGrace.String()))
	}
	return details
}
