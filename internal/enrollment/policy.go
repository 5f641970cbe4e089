package enrollment

import (
	"cmp"
	"strings"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/thingsboard"
)

var provisioningLoginHash = auth.HashSecret(thingsboard.ProvisioningLogin)

// withKeyPolicy returns change, restricted to what a provisioner key may create.
func (s *Service) withKeyPolicy(key *auth.Key, change registry.DeviceChange) registry.DeviceChange {
	hasUUID := change.UUID != nil && *change.UUID != ""
	change.Policy = &registry.CreationPolicy{
		RejectsDeletedID: s.options.HasClientCA,
		CheckDevice: func(device *registry.Device) error {
			if err := key.CheckNewDevice(device.ID, device.Labels); err != nil {
				return registry.NewPolicyError("", "%w", err)
			}
			if hasUUID { // ThingsBoard's routes would take it for the device that has it as its id
				return registry.NewPolicyError("uuid", "only an admin key may set uuid")
			}
			return cmp.Or(checkFields(key, device), s.checkUnrouted(device), s.checkTopics(key, device))
		},
	}
	return change
}

func checkFields(key *auth.Key, device *registry.Device) error {
	scope := key.DeviceScope()
	switch {
	case device.Via != "":
		return registry.NewPolicyError("via", "only an admin key may set via")
	case device.Gateway && (scope.Labels != nil || !scope.Patterns.Covers(nil)):
		return registry.NewPolicyError("gateway",
			"a gateway registers sub-devices with any id, so a key with a devices or labels scope may not set gateway")
	case device.TokenHash == provisioningLoginHash: // the device would receive the requests of provisioning clients
		return registry.NewPolicyError("token", "the token is reserved for provisioning")
	}
	return nil
}

// checkUnrouted protects the unregistered devices of an external broker, over which a registered one takes precedence.
func (s *Service) checkUnrouted(device *registry.Device) error {
	for _, field := range []struct{ name, value string }{
		{"id", device.ID}, {"name", device.Name}, {"topic", device.Topic},
	} {
		if field.value != "" && transport.FindRoute(s.options.Bridge.Routes, field.value) != nil {
			return registry.NewPolicyError(field.name,
				"the %s matches a route, so only an admin key may create this device", field.name)
		}
	}
	return nil
}

// checkTopics rejects the topics that the registry's own check for overlaps allows, although they give the device
// access to the messages of a bridge's child, a routed device or an application.
func (s *Service) checkTopics(key *auth.Key, device *registry.Device) error {
	if !device.HasOwnTopics() {
		return nil
	}
	bridge := s.options.Bridge
	scope := key.Current().Devices
	p, err := bridge.Profiles.Find(device.Profile)
	switch {
	case err != nil:
		return registry.NewFieldError("profile", err)
	case p.IsBridge() || p.IsNestable():
		return registry.NewPolicyError("profile",
			"devices with profile %s share topics with others, so only an admin key may create one", p.Name)
	case registry.CheckID(device.TopicName()) != nil || !scope.Allows(device.TopicName()):
		return registry.NewPolicyError("topic", "topic must be one level, and within the key's devices scope")
	}
	field := "profile"
	if device.Topic != "" {
		field = "topic"
	}
	prefixes, err := bridge.Profiles.TopicPrefixes(device.Profile, device.TopicName())
	if err != nil {
		return registry.NewFieldError(field, err)
	}
	for _, prefix := range prefixes {
		root, _, _ := strings.Cut(prefix, "/")
		switch {
		case scope == nil && root == device.TopicName():
			return registry.NewPolicyError(field,
				"profile %s lets a device own any top-level topic, so the key needs a devices scope", p.Name)
		case len(bridge.FindBridgesAbove(prefix)) > 0 || s.overlapsRoute(prefix):
			return registry.NewPolicyError(field, "its topic %s overlaps those of a bridge or a route", prefix)
		}
	}
	return nil
}

// overlapsRoute reports whether prefix is above or below a topic prefix of an id that matches a route.
func (s *Service) overlapsRoute(prefix string) bool {
	bridge := s.options.Bridge
	for _, route := range bridge.Routes {
		patterns, _ := bridge.Profiles.TopicPrefixes(route.Profile, route.Match) // none if no id can use the route
		for _, pattern := range patterns {
			if matchCommonLevels(pattern, prefix) {
				return true
			}
		}
	}
	return false
}

// matchCommonLevels reports whether each level of pattern matches that of prefix, as far as both have levels.
func matchCommonLevels(pattern, prefix string) bool {
	patternLevels := strings.Split(pattern, "/")
	prefixLevels := strings.Split(prefix, "/")
	for i := range min(len(patternLevels), len(prefixLevels)) {
		if !auth.MatchPattern(patternLevels[i], prefixLevels[i]) {
			return false
		}
	}
	return true
}
