package broker

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/twoway/twoway/mqttbridge/topic"
)

// Peers are the other nodes of a cluster.
type Peers interface {
	// Publish sends message to node, or to all other nodes if node is "". It never blocks.
	// It is called under the router's lock, which keeps the messages in order.
	Publish(node string, message *ClusterMessage)
	// SyncSubscriptions returns once the other nodes have the current result of ListSubscriptions.
	// It is called under no lock, before the SUBACK.
	SyncSubscriptions()
	// RequestRelease calls ReleaseSessions on node and waits for it, unless node has left the cluster.
	RequestRelease(node string, sessionIDs []string)
	// HasPeers reports whether this node is in contact with any other.
	HasPeers() bool
}

// A forwarder sends the messages that are published on this node to the other nodes.
type forwarder interface {
	// forwardMessage deletes from groups those for which it selects a member on another node.
	// It is called under router.mu.
	forwardMessage(m *Message, publisher string, groups sharedGroups)
}

// nopPeers is the Peers of a single node. It is also its forwarder, so that publishing builds no ClusterMessage.
type nopPeers struct{}

func (nopPeers) Publish(string, *ClusterMessage)               {}
func (nopPeers) SyncSubscriptions()                            {}
func (nopPeers) RequestRelease(string, []string)               {}
func (nopPeers) HasPeers() bool                                { return false }
func (nopPeers) forwardMessage(*Message, string, sharedGroups) {}

// peerForwarder is the forwarder of a cluster node.
type peerForwarder struct {
	peers         Peers
	subscriptions *topic.FilterIndex[*remoteSubscription]
}

func (f peerForwarder) forwardMessage(m *Message, publisher string, groups sharedGroups) {
	// Devices' subscriptions are not synchronized, so every node must receive what an application publishes.
	isBroadcast := m.isBroadcast || m.retain || strings.HasPrefix(publisher, keyPublisherPrefix)
	var nodes []string
	if isBroadcast {
		nodes = []string{""}
	}
	remoteGroups := map[string][]*remoteSubscription{}
	for _, sub := range f.subscriptions.Match(m.Topic) {
		if sub.Group != "" {
			remoteGroups[sub.Group] = append(remoteGroups[sub.Group], sub)
		} else if !isBroadcast && !slices.Contains(nodes, sub.node) {
			nodes = append(nodes, sub.node)
		}
	}
	if len(nodes) > 0 {
		clusterMessage := m.toClusterMessage(publisher)
		for _, node := range nodes {
			f.peers.Publish(node, clusterMessage)
		}
	}
	groupsByNode := map[string][]string{}
	for group, remoteMembers := range remoteGroups {
		if node := selectNode(groups[group], remoteMembers); node != "" {
			groupsByNode[node] = append(groupsByNode[node], group)
			delete(groups, group)
		}
	}
	for node, groupNames := range groupsByNode {
		clusterMessage := m.toClusterMessage(publisher)
		clusterMessage.Groups = groupNames
		f.peers.Publish(node, clusterMessage)
	}
}

// selectNode returns the node of a random member of a group, or "" for this node. It prefers connected members.
func selectNode(localMembers []*subscription, remoteMembers []*remoteSubscription) string {
	var candidates, connected []string
	addCandidate := func(node string, isConnected bool) {
		candidates = append(candidates, node)
		if isConnected {
			connected = append(connected, node)
		}
	}
	for _, member := range localMembers {
		addCandidate("", member.session.sendQueue.isConnected())
	}
	for _, member := range remoteMembers {
		addCandidate(member.node, !member.IsOffline)
	}
	if len(connected) > 0 {
		candidates = connected
	}
	return candidates[rand.IntN(len(candidates))]
}

// ReceiveClusterMessage accepts a message from another node. It never blocks: messages are handled in order in the
// background, and dropped while MaxUnsentTotal bytes of them are queued, or half of that from their publisher.
func (b *Broker) ReceiveClusterMessage(clusterMessage *ClusterMessage) {
	size := clusterMessage.Size()
	isAcquired := b.inboundBytes.tryAcquire(clusterMessage.Publisher, size, b.MaxUnsentTotal)
	if !isAcquired {
		b.logLimiter.Do(func() {
			b.Log.Warn("dropped a message from another node: too many are waiting (mqtt.maxUnsentTotal)")
		})
		return
	}
	m := clusterMessage.toMessage()
	b.inboundQueue.Add(func() {
		defer b.inboundBytes.release(clusterMessage.Publisher, size)
		if checkTopicName(m.Topic) != nil {
			return
		}
		// The sending node may not yet know the device for which m would be a command.
		isFromApplication := strings.HasPrefix(clusterMessage.Publisher, keyPublisherPrefix)
		if isFromApplication && b.isReservedTopic(b.Bridge.Devices.FindTopicOwner(m.Topic), m.Topic) {
			return
		}
		b.router.publishFromPeer(m, clusterMessage)
		b.reportAvailability(m)
	})
}

// publishFromPeer delivers or retains m, which was converted from source.
func (r *router) publishFromPeer(m *Message, source *ClusterMessage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(source.Groups) > 0 {
		groups := sharedGroups{}
		for _, sub := range r.subscriptions.Match(m.Topic) {
			if slices.Contains(source.Groups, sub.group) && sub.session.client.mayReceive(m) {
				groups[sub.group] = append(groups[sub.group], sub)
			}
		}
		deliverToGroups(m, groups)
		return
	}
	if !m.retainedAt.IsZero() {
		r.retainFromPeerLocked(m, source.Publisher)
	}
	r.deliverLocked(m, nil) // the sending node has selected the members of the shared subscriptions
}
