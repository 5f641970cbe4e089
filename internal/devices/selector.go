package devices

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

// FormatSelector returns text that is the same for equal labels.
func FormatSelector(labels map[string]string) (selector string) {
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		selector += fmt.Sprintf(" %q:%q", name, labels[name])
	}
	return selector
}

// NewNoMatchError returns the error for labels that select no device.
func NewNoMatchError(labels map[string]string) error {
	return apierror.Invalidf(
		"labels: no device has%.300s; list them with GET /devices?label=NAME:VALUE", FormatSelector(labels))
}

// EachSelectedID visits, in ascending pages, the ids of the devices within the principal's scope that have labels.
// It fails with NewNoMatchError if there are none.
func (s *Service) EachSelectedID(
	ctx context.Context, principal auth.Principal, labels map[string]string, visit func(ids []string) error,
) error {
	query := registry.DeviceQuery{Labels: labels, ScopeLabels: principal.DeviceScope().Labels}
	matchCount := 0
	for isLastPage := false; !isLastPage; {
		var ids []string
		var err error
		if len(labels) > registry.MaxIndexedLabels {
			ids, err = s.SelectIDs(ctx, principal, query, MaxScanSize)
		} else {
			ids, err = s.Registry.ListIDs(ctx, query, MaxScanSize)
		}
		if err != nil {
			return err
		}
		if len(ids) == 0 {
			break
		}
		isLastPage = len(ids) < MaxScanSize
		query.After = ids[len(ids)-1]
		ids = slices.DeleteFunc(ids, func(id string) bool { return !principal.AllowsDevice(id) })
		matchCount += len(ids)
		if err := visit(ids); err != nil {
			return err
		}
	}
	if matchCount == 0 {
		return NewNoMatchError(labels)
	}
	return nil
}

// FindUnknownIDs returns, in order, those of ids that are not registered and that no route describes.
func (s *Service) FindUnknownIDs(ctx context.Context, ids []string) (unknownIDs []string, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	registeredIDs, err := s.Registry.ListIDs(ctx, registry.DeviceQuery{IDs: ids}, len(ids))
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		if _, isRegistered := slices.BinarySearch(registeredIDs, id); isRegistered {
			continue
		}
		_, err := s.Directory.ResolveDevice(id)
		switch {
		case err == nil:
		case apierror.AsError(err).Code == apierror.Unavailable:
			return nil, err
		default:
			unknownIDs = append(unknownIDs, id)
		}
	}
	return unknownIDs, nil
}
