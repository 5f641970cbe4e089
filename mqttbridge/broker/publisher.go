package broker

import (
	"strings"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/mqttbridge/brokerstate"
)

// keyPublisherPrefix starts the publisher of a key's messages. That of a device's is its id, which has no slash.
const keyPublisherPrefix = "key/"

func getKeyIdentity(key *auth.Key) brokerstate.Key {
	return brokerstate.Key{Name: key.Name, ID: key.Quota().ID}
}

// findKeyByIdentity returns nil if the key is deleted, or has yet to reach this node.
func (b *Broker) findKeyByIdentity(identity brokerstate.Key) *auth.Key {
	if key := b.Keys.FindByName(identity.Name); key != nil && getKeyIdentity(key) == identity {
		return key
	}
	return nil
}

func formatKeyPublisher(key brokerstate.Key) string {
	return keyPublisherPrefix + key.ID + "/" + key.Name
}

func parseKeyPublisher(publisher string) (key brokerstate.Key, isKey bool) {
	idAndName, isKey := strings.CutPrefix(publisher, keyPublisherPrefix)
	if isKey {
		key.ID, key.Name, _ = strings.Cut(idAndName, "/")
	}
	return key, isKey
}
