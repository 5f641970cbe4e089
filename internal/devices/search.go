package devices

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
)

const (
	// MaxScanSize is the maximum number of ids that one step of a search examines.
	MaxScanSize = 8192
	// A query reads between minReadSize and maxReadSize devices.
	minReadSize = 100
	maxReadSize = 250
)

// Filter selects devices by their stored fields and their presence.
type Filter struct {
	registry.DeviceQuery
	Problems []transport.Problem // the accepted values; NoProblem means online
}

// Each visits the devices within the principal's scope that match filter, in order of id, until visit returns false.
// expectedCount is how many visit is likely to accept. The database checks neither patterns nor presence, so Each
// filters pages of ids first, and reads only the devices that remain.
func (s *Service) Each(
	ctx context.Context, principal auth.Principal, filter Filter, expectedCount int,
	visit func(*registry.Device, transport.Problem) bool,
) error {
	filter.ScopeLabels = principal.DeviceScope().Labels
	readSize := min(max(expectedCount, minReadSize), maxReadSize)
	for scanSize := min(expectedCount, MaxScanSize); ; scanSize = min(4*scanSize, MaxScanSize) {
		ids, err := s.listCandidateIDs(ctx, filter, scanSize)
		if err != nil || len(ids) == 0 {
			return err
		}
		lastID := ids[len(ids)-1]
		isLastPage := len(ids) < scanSize
		matchingIDs, problems, err := s.filterIDs(principal, filter, ids)
		if err != nil {
			return err
		}
		for chunk := range slices.Chunk(matchingIDs, readSize) {
			query := filter.DeviceQuery
			query.IDs = chunk
			shouldContinue := true
			err := s.Registry.ForEach(ctx, query, func(device *registry.Device) bool {
				shouldContinue = visit(redact(principal, device), problems[device.ID])
				return shouldContinue
			})
			if err != nil || !shouldContinue {
				return err
			}
		}
		if isLastPage {
			return nil
		}
		filter.After = lastID
	}
}

func (s *Service) listCandidateIDs(ctx context.Context, filter Filter, maxCount int) ([]string, error) {
	if slices.Equal(filter.Problems, []transport.Problem{transport.NotSubscribed}) {
		return s.Status.ListUnsubscribed(filter.After, maxCount)
	}
	return s.Registry.ListIDs(ctx, filter.DeviceQuery, maxCount)
}

// filterIDs returns the ids that are within the principal's scope and have one of filter.Problems.
func (s *Service) filterIDs(
	principal auth.Principal, filter Filter, ids []string,
) (matchingIDs []string, problemsByID map[string]transport.Problem, err error) {
	ids = slices.DeleteFunc(ids, func(id string) bool { return !principal.AllowsDevice(id) })
	problems, err := s.Status.GetProblems(ids)
	problemsByID = map[string]transport.Problem{}
	for i, problem := range problems {
		if slices.Contains(filter.Problems, problem) {
			matchingIDs = append(matchingIDs, ids[i])
			problemsByID[ids[i]] = problem
		}
	}
	return matchingIDs, problemsByID, err
}

// SelectIDs returns the ids of the first maxCount devices that match query within the principal's scope.
func (s *Service) SelectIDs(
	ctx context.Context, principal auth.Principal, query registry.DeviceQuery, maxCount int,
) (ids []string, err error) {
	query.ScopeLabels = principal.DeviceScope().Labels
	err = s.Registry.ForEach(ctx, query, func(device *registry.Device) bool {
		if principal.AllowsDevice(device.ID) {
			ids = append(ids, device.ID)
		}
		return len(ids) < maxCount
	})
	return ids, err
}

// ResolveID returns the id of the device that idOrUUID names within the principal's scope.
func (s *Service) ResolveID(ctx context.Context, principal auth.Principal, idOrUUID string) (string, error) {
	if uuid.Validate(idOrUUID) == nil {
		device, err := s.Registry.FindByUUID(ctx, idOrUUID)
		if err != nil {
			return "", err
		}
		if device != nil && principal.AllowsDevice(device.ID) {
			return device.ID, nil
		}
	}
	return idOrUUID, principal.CheckDevice(idOrUUID)
}

// FindByName returns the device with that name, or else with that id, or nil. It rejects an ambiguous name,
// since the caller is about to command the device that it gets.
func (s *Service) FindByName(ctx context.Context, principal auth.Principal, name string) (*registry.Device, error) {
	ids, err := s.SelectIDs(ctx, principal, registry.DeviceQuery{Name: name}, 2)
	if err != nil {
		return nil, err
	}
	byID, err := s.Registry.Find(name)
	if err != nil {
		return nil, err
	}
	if byID != nil && principal.AllowsDevice(name) && (byID.Name == "" || len(ids) == 0) {
		ids = append(ids, name)
	}
	switch len(ids) {
	case 0:
		return nil, nil
	case 1:
		return s.Get(principal, ids[0])
	}
	return nil, apierror.Invalidf("devices %q and %q both have this name; rename one, or call by id", ids[0], ids[1])
}
