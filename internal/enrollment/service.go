// Package enrollment creates devices without an admin key: for a provisioner key, and for a client certificate.
// It never changes an existing device. Authorization, rate limits, metrics and audit happen here.
package enrollment

import (
	"context"
	"iter"
	"time"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/limit"
	"github.com/twoway/twoway/internal/metrics"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/mqttbridge"
)

// Settings are under enrollment: in the config.
type Settings struct {
	Rate              float64       `json:"rate"` // per second, for each source; 0 is no limit
	MaxDevices        int           `json:"maxDevices"`
	MaxDeletedIDs     int           `json:"maxDeletedIds" min:"1"`
	ConnectionTimeout time.Duration `json:"connectionTimeout"` // of an MQTT connection that provisions
}

// DefaultSettings returns the settings that apply unless the config overrides them.
func DefaultSettings() Settings {
	return Settings{Rate: 50, MaxDevices: 2_000_000, MaxDeletedIDs: 1_000_000, ConnectionTimeout: time.Minute}
}

// Options are the dependencies of a Service.
type Options struct {
	Settings
	Keys    *registry.Keys
	Bridge  *mqttbridge.Bridge
	Store   DeviceCounter
	Audit   *audit.Log
	Metrics *metrics.Metrics
	// HasClientCA means that a certificate logs in the device with its Common Name. Only an admin may then reuse the id
	// of a deleted device, since that makes its certificate valid again.
	HasClientCA bool
}

// Service enrolls devices.
type Service struct {
	options     Options
	capacity    capacity
	countResult func(method, result string)

	importLimiter limit.KeyedRateLimiter // by key name
	// The buckets of these are named by attempt.getSource.
	creationLimiter, rejectionLimiter, auditLimiter limit.KeyedRateLimiter
}

// New returns a Service, and registers its metrics.
func New(options Options) *Service {
	return &Service{
		options:  options,
		capacity: capacity{store: options.Store, maxCount: options.MaxDevices},
		countResult: options.Metrics.RegisterEnrollmentMetrics(
			[]string{certificateMethod, provisioningMethod}, []string{createdResult, rejectedResult, rateLimitedResult}),
	}
}

// Import is registry.Devices.Import for a provisioner key. The caller writes the audit log.
func (s *Service) Import(
	ctx context.Context, key *auth.Key, changes iter.Seq2[registry.DeviceChange, error], isDryRun bool,
) (registry.SaveResult, error) {
	if !isDryRun {
		retryAfter, isAllowed := s.importLimiter.TryAcquire(key.Name, key.Quota().Rate, time.Now())
		if !isAllowed {
			err := apierror.Errorf(apierror.RateLimited, "key %q is over its rate; nothing was changed, so retry", key.Name)
			return registry.SaveResult{}, err.WithRetryAfter(retryAfter)
		}
	}
	remainingCount, err := s.capacity.getRemainingCount(ctx)
	if err != nil {
		return registry.SaveResult{}, err
	}
	saved, err := s.options.Bridge.Devices.Import(ctx, s.restrictChanges(key, changes, remainingCount), isDryRun)
	if !isDryRun {
		s.capacity.addDevices(saved.Created)
	}
	return saved, err
}

// restrictChanges gives each of changes the key's policy, and fails after maxCount of them.
func (s *Service) restrictChanges(
	key *auth.Key, changes iter.Seq2[registry.DeviceChange, error], maxCount int,
) iter.Seq2[registry.DeviceChange, error] {
	return func(yield func(registry.DeviceChange, error) bool) {
		count := 0
		for change, err := range changes {
			count++
			if err == nil && count > maxCount {
				err = s.capacity.newLimitError()
			}
			if !yield(s.withKeyPolicy(key, change), err) {
				return
			}
		}
	}
}
