package profile

import (
	"slices"

	"github.com/twoway/twoway/mqttbridge/topic"
)

func (p *Profile) checkGrants() error {
	for _, list := range []struct {
		field   string
		filters []string
	}{{"grants.publish", p.spec.Grants.Publish}, {"grants.subscribe", p.spec.Grants.Subscribe}} {
		for _, filter := range list.filters {
			if err := topic.CheckFilter(filter); err != nil {
				return newFieldError(list.field, "%q: %w", filter, err)
			}
			if filter[0] == '+' || filter[0] == '#' || filter[0] == '$' || bodyPlaceholderPattern.MatchString(filter) {
				return newFieldError(list.field, "%q may not start with +, # or $, or have a placeholder", filter)
			}
		}
	}
	return nil
}

// GrantsPublish reports whether topicName matches grants.publish.
func (p *Profile) GrantsPublish(topicName string) bool {
	return isCoveredByAny(p.spec.Grants.Publish, topicName)
}

// GrantsSubscription reports whether grants.subscribe covers a topic or filter.
func (p *Profile) GrantsSubscription(topicOrFilter string) bool {
	return isCoveredByAny(p.spec.Grants.Subscribe, topicOrFilter)
}

// GrantsSubscription reports whether any profile's grants.subscribe covers topicName.
func (s *Set) GrantsSubscription(topicName string) bool {
	for _, p := range s.byName {
		if p.GrantsSubscription(topicName) {
			return true
		}
	}
	return false
}

func isCoveredByAny(filters []string, topicOrFilter string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return topic.Covers(filter, topicOrFilter) })
}

// ContainsRequest reports whether any suffix of topicName is a request topic of the device. Zigbee2MQTT searches the
// whole topic of each message that it receives for its request prefix.
func (p *Profile) ContainsRequest(name, topicName string) bool {
	for start := range len(topicName) {
		if p.IsRequest(name, topicName[start:]) {
			return true
		}
	}
	return false
}

// IsExpectedRefusal reports whether correctly configured firmware uses topicOrFilter, and works although it is refused.
func (p *Profile) IsExpectedRefusal(name, topicOrFilter string) bool {
	return p.refusalPatterns.match(name, topicOrFilter)
}
