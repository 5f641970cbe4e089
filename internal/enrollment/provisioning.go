package enrollment

import (
	"context"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge/thingsboard"
)

var errInvalidCredentials = apierror.Errorf(apierror.Unauthorized,
	"provisionDeviceKey and provisionDeviceSecret are not the name and secret of a valid provisioner key")

// ProvisionDevice implements thingsboard.Provisioner.
func (s *Service) ProvisionDevice(
	ctx context.Context, request *thingsboard.ProvisioningRequest,
) (token string, err error) {
	// The audit log gets nothing from a request with invalid credentials, since any field may hold a misplaced secret.
	a := &attempt{method: provisioningMethod, address: request.Address}
	key := s.options.Keys.FindBySecret(request.KeySecret)
	if key == nil || key.Name != request.KeyName || key.Current().Role != auth.Provisioner {
		return "", s.rejectAttempt(a, errInvalidCredentials)
	}
	a.key = key
	a.change = s.withKeyPolicy(key, request.Device)
	a.change.Labels = map[string]*string{}
	for name, value := range key.Current().Labels {
		a.change.Labels[name] = &value
	}
	token, err = s.provisionWithKey(ctx, a)
	if err != nil {
		return "", s.rejectAttempt(a, err)
	}
	return token, nil
}

func (s *Service) provisionWithKey(ctx context.Context, a *attempt) (token string, err error) {
	if err := a.key.CheckRevoked(); err != nil {
		return "", err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(a.key.Context(), cancel)
	defer stop()
	if err := a.key.CheckNewDevice(a.change.ID, a.key.Current().Labels); err != nil {
		return "", err // before the lookup, which would reveal whether an id outside the scope exists
	}
	existing, err := s.options.Bridge.Devices.FindContext(ctx, a.change.ID)
	if err != nil {
		return "", err
	}
	if existing != nil {
		return "", registry.NewPolicyError("id", "%w", registry.ErrDeviceExists)
	}
	return s.createDevice(ctx, a)
}
