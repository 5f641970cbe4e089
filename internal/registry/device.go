// Package registry holds devices, API keys and limit overrides. It serves calls from memory, and stores each change
// before it takes effect.
package registry

import (
	"cmp"

	"github.com/twoway/twoway/internal/auth"
)

// Device is a registered device. The registry never modifies one that it has returned.
type Device struct {
	ID          string            `json:"id"`
	Name        string            `json:"name,omitempty"`
	Profile     string            `json:"profile"`
	Topic       string            `json:"topic,omitempty"`
	Labels      map[string]string `json:"labels"`
	MaxInFlight int               `json:"maxInFlight,omitzero"`
	Gateway     bool              `json:"gateway,omitzero"`
	Via         string            `json:"via,omitempty"` // the id of the gateway device that connects it
	UUID        string            `json:"uuid"`
	Username    string            `json:"username,omitempty"`
	ClientID    string            `json:"clientId,omitempty"`
	Disabled    bool              `json:"disabled,omitzero"`    // it cannot log in
	SASKeyCount int               `json:"sasKeyCount,omitzero"` // set only by WithoutSASKeys
	TokenHash   auth.Hash         `json:"-"`
	SASKeys     EncryptedSASKeys  `json:"-"`

	PreviousTokens auth.PreviousSecrets `json:"-"`
}

// DefaultProfile is the profile of a device that names none.
const DefaultProfile = "native"

// LabelField and a label's name together name that label as a field.
const LabelField = "label."

// TopicName returns the value of {device} in the topics of the device's profile.
func (d *Device) TopicName() string { return cmp.Or(d.Topic, d.ID) }

// HasOwnTopics reports whether the device has a profile or a topic other than the default.
func (d *Device) HasOwnTopics() bool { return d.Profile != DefaultProfile || d.Topic != "" }

func hasSameTopics(a, b *Device) bool { return a.Profile == b.Profile && a.Topic == b.Topic }
