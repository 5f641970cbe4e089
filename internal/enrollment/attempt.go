package enrollment

import (
	"context"
	"log/slog"
	"time"

	"github.com/twoway/twoway/internal/audit"
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

// The values of the metric's labels.
const (
	certificateMethod  = "certificate"
	provisioningMethod = "provisioning"

	createdResult     = "created"
	rejectedResult    = "rejected"
	rateLimitedResult = "rate_limited"
)

// maxRejectionLineRate bounds the audit lines a second for the rejections of one source.
const maxRejectionLineRate = 10

// An attempt is one device's request to enroll itself.
type attempt struct {
	method  string
	key     *auth.Key // nil for a certificate, and for invalid credentials
	address string
	change  registry.DeviceChange
	details []slog.Attr // for the audit log
}

// getSource names the rate limit's bucket: one for each key, one for certificates, and one for invalid credentials.
func (a *attempt) getSource() string {
	if a.key == nil {
		return a.method
	}
	return a.method + "/" + a.key.Name
}

// createDevice returns the device's token if one was generated. An attempt that a read shows to be futile uses neither
// the registry's write lock nor the rate of its source, so a device that retries in a loop delays no other.
func (s *Service) createDevice(ctx context.Context, a *attempt) (token string, err error) {
	devices := s.options.Bridge.Devices
	if err := devices.CheckCreation(ctx, a.change); err != nil {
		return "", err
	}
	remainingCount, err := s.capacity.getRemainingCount(ctx)
	if err != nil {
		return "", err
	}
	if remainingCount <= 0 {
		return "", s.capacity.newLimitError()
	}
	retryAfter, isAllowed := s.creationLimiter.TryAcquire(a.getSource(), s.selectRate(a.key), time.Now())
	if !isAllowed {
		return "", newRateError(retryAfter)
	}
	token, err = devices.CreateWithPolicy(ctx, a.change)
	if err != nil {
		return "", err
	}
	s.capacity.addDevices(1)
	s.countResult(a.method, createdResult)
	s.options.Audit.LogEnrollment("device enrolled", a.key, a.address, a.describe()...)
	return token, nil
}

// selectRate returns the lower of enrollment.rate and the rate of key, which may be nil. 0 is no limit.
func (s *Service) selectRate(key *auth.Key) float64 {
	if key == nil {
		return s.options.Rate
	}
	keyRate := key.Quota().Rate
	if keyRate == 0 || s.options.Rate == 0 {
		return max(keyRate, s.options.Rate)
	}
	return min(keyRate, s.options.Rate)
}

func newRateError(retryAfter time.Duration) error {
	return apierror.Errorf(apierror.RateLimited,
		"too many enrollment attempts (enrollment.rate, or the key's rate); retry later").WithRetryAfter(retryAfter)
}

// rejectAttempt counts and audits a failed attempt. It returns cause, unless the source has too many failures.
func (s *Service) rejectAttempt(a *attempt, cause error) error {
	now := time.Now()
	retryAfter, isAllowed := s.rejectionLimiter.TryAcquire(a.getSource(), s.options.Rate, now)
	if !isAllowed {
		cause = newRateError(retryAfter)
	}
	result := rejectedResult
	if apierror.AsError(cause).Code == apierror.RateLimited {
		result = rateLimitedResult
	}
	s.countResult(a.method, result)
	_, shouldLog := s.auditLimiter.TryAcquire(a.getSource(), maxRejectionLineRate, now)
	if shouldLog {
		details := append(a.describe(), audit.NewTextAttr("reason", cause.Error()))
		s.options.Audit.LogEnrollment("enrollment rejected", a.key, a.address, details...)
	}
	return cause
}

func (a *attempt) describe() []slog.Attr {
	attrs := []slog.Attr{slog.String("by", a.method)}
	if a.change.ID != "" {
		attrs = append(attrs, audit.NewTextAttr("device", a.change.ID))
	}
	return append(attrs, a.details...)
}
