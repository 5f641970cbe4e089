package profile

import (
	"strings"
	"time"
)

// SettleTime is presence.settleTime, or zero if the profile does not set it.
func (p *Profile) SettleTime() time.Duration { return p.spec.Presence.SettleTime }

// HasPresence reports whether the profile has a presence topic.
func (p *Profile) HasPresence() bool { return p.presence != nil }

// PresenceTopic is the topic on which the device publishes its presence, or "".
func (p *Profile) PresenceTopic(name string) string {
	return p.presence.expand(func(segment) string { return name })
}

// ParsePresence reads a message on the presence topic.
func (p *Profile) ParsePresence(payload []byte) (online, known bool) {
	payload = TrimTrailingNULs(payload)
	state := strings.TrimSpace(string(payload))
	if IsJSON(payload) {
		if value := p.presencePath.lookup(payload); value.Exists() {
			state = formatScalar(value)
		}
	}
	online = strings.EqualFold(state, p.spec.Presence.Online)
	return online, online || strings.EqualFold(state, p.spec.Presence.Offline)
}
