package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/registry"
)

const defaultTimeout = 5 * time.Second

var (
	// A name needs no escaping in a path, a shell or a metric's label.
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
	eventTypes  = []string{EventCall, EventJob, EventPresence}
)

// applyChange sets the fields of change other than URL, applies the defaults, and validates the result and the URL.
func (e *Endpoint) applyChange(change Change, settings Settings) error {
	e.Events = *cmp.Or(change.Events, &e.Events)
	e.Devices = *cmp.Or(change.Devices, (*[]string)(&e.Devices))
	e.Methods = *cmp.Or(change.Methods, (*[]string)(&e.Methods))
	e.Timeout = *cmp.Or(change.Timeout, &e.Timeout)
	var kindErr error
	if e.Kind == Webhook {
		if e.Events == nil {
			e.Events = []string{EventCall}
		}
		kindErr = e.checkWebhook()
	} else {
		e.Timeout = cmp.Or(e.Timeout, min(defaultTimeout, settings.MaxTimeout))
		kindErr = e.checkHandler(settings)
	}
	err := cmp.Or(CheckName(e.Name), checkNewURL(change.URL), kindErr,
		e.checkSize(*cmp.Or(change.URL, &e.URL), settings.MaxSize))
	if err != nil {
		return apierror.Invalidf("%v", err)
	}
	return nil
}

// CheckName rejects a name that does not match namePattern. Schedules have such names too.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("name is required: 1 to 128 ASCII letters, digits, dots, hyphens and underscores, " +
			"of which the first is a letter or digit")
	}
	return nil
}

// checkNewURL accepts nil, which leaves the URL unchanged.
func checkNewURL(text *string) error {
	if text == nil {
		return nil
	}
	parsed, err := parseURL(*text)
	if err == nil && parsed.User.String() == credentialMask {
		return fmt.Errorf("url has the mask %s instead of credentials; send the user name and password", credentialMask)
	}
	return err
}

func (e *Endpoint) checkWebhook() error {
	if len(e.Events) == 0 {
		return fmt.Errorf("events must list one or more of %s", strings.Join(eventTypes, ", "))
	}
	for index, eventType := range e.Events {
		if !slices.Contains(eventTypes, eventType) {
			return fmt.Errorf("events has %.80q, which is not one of %s", eventType, strings.Join(eventTypes, ", "))
		}
		if slices.Index(e.Events, eventType) < index {
			return fmt.Errorf("events has %q twice", eventType)
		}
	}
	if e.Devices != nil && len(e.Devices) == 0 {
		return errors.New("devices is empty, so nothing would be delivered; omit it or use null for every device")
	}
	return checkPatterns("devices", e.Devices)
}

func (e *Endpoint) checkHandler(settings Settings) error {
	if len(e.Methods) == 0 {
		return errors.New(`methods is required: one or more patterns, such as ["check*"]`)
	}
	if e.Timeout > settings.MaxTimeout {
		return fmt.Errorf("timeout is over the limit of %v (endpoints.maxTimeout)", settings.MaxTimeout)
	}
	return checkPatterns("methods", e.Methods)
}

func checkPatterns(field string, patterns []string) error {
	if slices.Contains(patterns, "") {
		return fmt.Errorf("%s has an empty pattern", field)
	}
	return registry.CheckScope(field, patterns)
}

func (e *Endpoint) checkSize(url string, maxSize int) error {
	size := len(url)
	for _, pattern := range slices.Concat(e.Devices, e.Methods) {
		size += len(pattern)
	}
	if size <= maxSize {
		return nil
	}
	field := "devices"
	if e.Kind == Handler {
		field = "methods"
	}
	return fmt.Errorf("url and %s have %d bytes, which is over the limit of %d (endpoints.maxSize)", field, size, maxSize)
}
