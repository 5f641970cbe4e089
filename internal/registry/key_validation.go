package registry

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/twoway/twoway/internal/auth"
)

// checkKey also normalizes k.Labels.
func checkKey(k *auth.Key) error {
	switch {
	case k.Name == "" || strings.Contains(k.Name, "/"):
		return errors.New("name is required, and may not contain /")
	case k.Role != auth.Admin && k.Role != auth.Caller && k.Role != auth.Viewer && k.Role != auth.Provisioner:
		return errors.New("role is required, and is one of admin, caller, viewer, provisioner")
	case k.Role == auth.Provisioner && (k.Methods != nil || k.MaxInFlight != 0):
		return errors.New("a provisioner key makes no calls; leave out methods and maxInFlight")
	case k.Role == auth.Admin && (k.Devices != nil || k.Labels != nil || k.Methods != nil):
		return errors.New("an admin key is never scoped; leave out devices, labels and methods, or use the role caller")
	case k.SAS && !policyName.MatchString(k.Name):
		return errors.New("with sas, name is part of a connection string, and may hold only A-Z, a-z, 0-9, ., _ and -")
	case k.Rate < 0 || k.MaxInFlight < 0:
		return errors.New("rate and maxInFlight may not be negative")
	}
	return cmp.Or(
		checkText("name", k.Name, maxIDBytes),
		CheckScope("devices", k.Devices),
		normalizeKeyLabels(k),
		CheckScope("methods", k.Methods),
	)
}

// CheckScope validates the count and the text of the patterns in field.
func CheckScope(field string, s auth.Scope) error {
	if len(s) > maxPatterns {
		return fmt.Errorf("%s has more than %d patterns", field, maxPatterns)
	}
	for _, pattern := range s {
		if err := checkText("a pattern in "+field, pattern, maxTextBytes); err != nil {
			return err
		}
	}
	return nil
}

const maxPatterns = 1000
