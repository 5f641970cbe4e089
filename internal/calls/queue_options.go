package calls

import (
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/plaintext"
)

const maxReplaceKeyBytes = 255

// validateQueueOptions checks input.Queue, which is not nil.
func (s *Service) validateQueueOptions(input *Input) error {
	notBefore := input.NotBefore()
	replaceKey := input.ReplaceKey()
	switch {
	case !input.Persistent && replaceKey != "":
		return apierror.Invalidf(`replaceKey needs "persistent":true`)
	case !input.Persistent:
		return apierror.Invalidf(`notBefore needs "persistent":true`)
	case len(replaceKey) > maxReplaceKeyBytes:
		return apierror.Invalidf("replaceKey has %d bytes, which is over the limit of %d",
			len(replaceKey), maxReplaceKeyBytes)
	case !plaintext.IsValid(replaceKey):
		return apierror.Invalidf("replaceKey must be UTF-8 without control characters")
	case time.Until(notBefore) > s.MaxDelay:
		return apierror.Invalidf("notBefore is more than %v away (persistent.maxDelay)", s.MaxDelay)
	case !input.ExpiresAt.IsZero() && !input.ExpiresAt.After(notBefore):
		return apierror.Invalidf("expirationTime must be after notBefore, which is %d in milliseconds since 1970",
			notBefore.UnixMilli())
	}
	return nil
}
