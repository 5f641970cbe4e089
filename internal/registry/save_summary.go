package registry

import (
	"maps"
	"slices"
)

const (
	// maxSamplesPerAction bounds SaveSummary.Sample for each SaveAction, so that it includes a rare one.
	maxSamplesPerAction = 5
	maxReplacedTokenIDs = 100
)

// SaveAction is the effect of a change on one device.
type SaveAction string

// The actions.
const (
	DeviceCreated   SaveAction = "created"
	DeviceUpdated   SaveAction = "updated"
	DeviceUnchanged SaveAction = "unchanged"
)

// SaveSummary counts the effects of a list of changes.
type SaveSummary struct {
	Created, Updated, Unchanged int
	GeneratedTokens             int
	ReplacedTokens              int      // existing devices that lose their token or a SAS key
	ReplacedTokenIDs            []string // the first maxReplacedTokenIDs of those
	Sample                      []SavedDevice
}

// SavedDevice is a device as a change leaves it. It holds no part of a login.
type SavedDevice struct {
	ID            string            `json:"id"`
	Action        SaveAction        `json:"action"`
	ChangedFields []string          `json:"changedFields"` // of an updated device
	Name          string            `json:"name,omitempty"`
	Profile       string            `json:"profile"`
	Labels        map[string]string `json:"labels"`
}

// classifyChange compares the device before and after a change. before is nil for a new device.
func classifyChange(before, after *Device) (action SaveAction, changedFields []string) {
	if before == nil {
		return DeviceCreated, nil
	}
	for _, field := range []struct {
		name      string
		isChanged bool
	}{
		{"token", before.TokenHash != after.TokenHash},
		{"name", before.Name != after.Name},
		{"profile", before.Profile != after.Profile},
		{"topic", before.Topic != after.Topic},
		{"labels", !maps.Equal(before.Labels, after.Labels)},
		{"maxInFlight", before.MaxInFlight != after.MaxInFlight},
		{"gateway", before.Gateway != after.Gateway},
		{"via", before.Via != after.Via},
		{"uuid", before.UUID != after.UUID},
		{"username", before.Username != after.Username},
		{"clientId", before.ClientID != after.ClientID},
		{"disabled", before.Disabled != after.Disabled},
		{"sasKeys", before.SASKeys != after.SASKeys},
	} {
		if field.isChanged {
			changedFields = append(changedFields, field.name)
		}
	}
	if len(changedFields) == 0 {
		return DeviceUnchanged, nil
	}
	return DeviceUpdated, changedFields
}

// addDevice counts the change from before to after, and returns its action.
func (s *SaveSummary) addDevice(before, after *Device) SaveAction {
	action, changedFields := classifyChange(before, after)
	count := s.getCounter(action)
	*count++
	if *count <= maxSamplesPerAction {
		s.Sample = append(s.Sample, SavedDevice{
			ID: after.ID, Action: action, ChangedFields: changedFields,
			Name: after.Name, Profile: after.Profile, Labels: after.Labels,
		})
	}
	if action == DeviceUpdated && isCredentialReplaced(before, after) {
		s.ReplacedTokens++
		if len(s.ReplacedTokenIDs) < maxReplacedTokenIDs {
			s.ReplacedTokenIDs = append(s.ReplacedTokenIDs, after.ID)
		}
	}
	return action
}

func (s *SaveSummary) getCounter(action SaveAction) *int {
	switch action {
	case DeviceCreated:
		return &s.Created
	case DeviceUpdated:
		return &s.Updated
	}
	return &s.Unchanged
}

func isCredentialReplaced(before, after *Device) bool {
	isRemoved := func(ciphertext string) bool { return !slices.Contains(after.SASKeys.ListCiphertexts(), ciphertext) }
	return before.TokenHash != after.TokenHash || slices.ContainsFunc(before.SASKeys.ListCiphertexts(), isRemoved)
}
