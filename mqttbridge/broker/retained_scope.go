package broker

import (
	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
)

// isOutOfScope reports whether the topics of ownerID are known to be outside the scope of key, which may be nil.
func isOutOfScope(key *auth.Key, ownerID string) bool {
	if key == nil || key.DeviceScope().AllowsAll() {
		return false
	}
	err := key.CheckDevice(ownerID)
	return ownerID == "" || (err != nil && apierror.AsError(err).Code == apierror.Forbidden)
}

// deleteRetainedOutOfScope deletes the messages that key has retained on topics which have left its scope. A device
// would otherwise receive them at its next subscription.
func (b *Broker) deleteRetainedOutOfScope(key *auth.Key) {
	publisher := formatKeyPublisher(getKeyIdentity(key))
	r := b.router
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.retained.publishers[publisher]; p != nil {
		for _, topicName := range p.topics.Keys() {
			if m := r.retained.getEntry(topicName); isOutOfScope(key, m.ownerID) {
				r.retained.deleteMessage(m)
			}
		}
	}
}
