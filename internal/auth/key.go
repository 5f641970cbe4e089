package auth

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/rpc"
)

// Role is what a key may do.
type Role string

// The roles.
const (
	Admin  Role = "admin"  // everything, on every device
	Caller Role = "caller" // calls and reads, within its scope
	Viewer Role = "viewer" // reads within its scope, but sees no params or replies

	Provisioner Role = "provisioner" // creates devices within its scope, and does nothing else
)

// Key is one revision of an API key, without its secret. The registry never modifies one that it has returned.
// The methods that check or return rights use the Current revision, so an edit applies to every holder of the key.
type Key struct {
	Name        string    `json:"name"`
	Role        Role      `json:"role"`
	Devices     Scope     `json:"devices,omitzero"`
	Labels      Labels    `json:"labels,omitzero"`
	Methods     Scope     `json:"methods,omitzero"`
	Rate        float64   `json:"rate,omitzero"`
	MaxInFlight int       `json:"maxInFlight,omitzero"`
	ExpiresAt   time.Time `json:"expiresAt,omitzero"`
	SAS         bool      `json:"sas,omitzero"` // it is also a shared access policy, whose SAS tokens authenticate it

	// ID distinguishes keys that had the same name. It is stored with commands, jobs, schedules and MQTT sessions, and
	// no rotation or edit changes it. It is "" for the built-in key.
	ID string `json:"-"`
	// Hash is that of the secret that the key is bound to, or else of its newest secret.
	Hash            Hash              `json:"-"`
	PreviousSecrets PreviousSecrets   `json:"-"`
	SASKeys         []EncryptedSASKey `json:"-"` // from oldest to newest

	// Set by Activate, Supersede and BindSecret.
	state    *keyState
	validity *validity

	labelIndex LabelIndex
}

// Scope is a list of patterns in which * stands for any text. A nil scope allows
// everything, and an empty one nothing.
type Scope []string

// Allows reports whether name is within the scope.
func (s Scope) Allows(name string) bool {
	return s == nil || slices.ContainsFunc(s, func(pattern string) bool { return MatchPattern(pattern, name) })
}

// Covers reports whether each pattern of other matches only names that one pattern of s matches.
func (s Scope) Covers(other Scope) bool {
	if other == nil {
		return s.Allows("*")
	}
	return !slices.ContainsFunc(other, func(pattern string) bool { return !s.Allows(pattern) })
}

// MatchPattern reports whether name matches a pattern in which only * is special.
func MatchPattern(pattern, name string) bool {
	literal, pattern, hasWildcard := strings.Cut(pattern, "*")
	name, found := strings.CutPrefix(name, literal)
	if !hasWildcard {
		return found && name == ""
	}
	for found {
		literal, pattern, hasWildcard = strings.Cut(pattern, "*")
		if !hasWildcard {
			return strings.HasSuffix(name, literal)
		}
		_, name, found = strings.Cut(name, literal)
	}
	return false
}

// AllowsMethod reports whether method is within the key's scope.
func (k *Key) AllowsMethod(method string) bool { return k.Current().Methods.Allows(method) }

// CheckCall rejects a call that the key may not make.
func (k *Key) CheckCall(device, method string) error {
	return cmp.Or(k.CheckMethod(method), k.CheckDevice(device))
}

// CheckMethod rejects a method that the key may call on no device.
func (k *Key) CheckMethod(method string) error {
	k = k.Current()
	if !k.CanCall() {
		return apierror.Errorf(apierror.Forbidden,
			"key %q is a %s, which makes no calls; use a caller key", k.Name, k.Role)
	}
	if !k.Methods.Allows(method) {
		return apierror.Errorf(apierror.Forbidden,
			"key %q does not cover method %.128q; use a key that does", k.Name, method)
	}
	return nil
}

// JobScope describes the calls that a job could make.
type JobScope struct {
	Method  string `json:"method"`
	Devices Scope  `json:"deviceScope,omitzero"` // of the API key that has created the job
	Labels  Labels `json:"labelScope,omitzero"`  // likewise
}

// CoversJob reports whether every call that a job could make is within the key's scope.
func (k *Key) CoversJob(job JobScope) bool {
	k = k.Current()
	return k.Methods.Allows(job.Method) && k.Devices.Covers(job.Devices) && k.Labels.IsSubsetOf(job.Labels)
}

// Quota returns the identity and limits of the key, for an rpc.Request.
func (k *Key) Quota() rpc.Quota {
	k = k.Current()
	return rpc.Quota{Name: k.Name, ID: k.ID, Rate: k.Rate, MaxInFlight: k.MaxInFlight}
}

// KeyUsage counts the stored work that ends when a key is revoked.
type KeyUsage struct {
	CommandCount  int `json:"commands"`  // persistent commands that are open
	DeviceCount   int `json:"devices"`   // the targets of those commands
	JobCount      int `json:"jobs"`      // that are open
	ScheduleCount int `json:"schedules"` // that are not paused
}
