package broker

import "github.com/twoway/twoway/mqttbridge/topic"

// SubscriptionInfo is an application's subscription, as other nodes know it.
type SubscriptionInfo struct {
	Filter    string
	Group     string // set for a shared subscription, which has one SubscriptionInfo for each member
	IsOffline bool   // the member is a durable session without a connection
}

// A remoteSubscription is a subscription on another node.
type remoteSubscription struct {
	SubscriptionInfo
	node string
}

// ListSubscriptions returns the subscriptions of this node's applications.
func (b *Broker) ListSubscriptions() []SubscriptionInfo {
	b.applications.mu.Lock()
	defer b.applications.mu.Unlock()
	var infos []SubscriptionInfo
	listedFilters := map[string]bool{}
	for _, app := range b.applications.byName {
		for _, sub := range app.session.listSubscriptions() {
			if sub.group != "" {
				infos = append(infos, SubscriptionInfo{Filter: sub.filter, Group: sub.group, IsOffline: app.conn == nil})
			} else if !listedFilters[sub.filter] {
				listedFilters[sub.filter] = true
				infos = append(infos, SubscriptionInfo{Filter: sub.filter})
			}
		}
	}
	return infos
}

// SetPeerSubscriptions replaces the subscriptions of node. An empty infos removes the node.
func (b *Broker) SetPeerSubscriptions(node string, infos []SubscriptionInfo) {
	r := b.router
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sub := range r.subscriptionsByNode[node] {
		r.remoteSubscriptions.Remove(sub.Filter, sub)
	}
	delete(r.subscriptionsByNode, node)
	for _, info := range infos {
		if topic.CheckFilter(info.Filter) == nil {
			sub := &remoteSubscription{info, node}
			r.remoteSubscriptions.Add(sub.Filter, sub)
			r.subscriptionsByNode[node] = append(r.subscriptionsByNode[node], sub)
		}
	}
}

// syncSubscriptionsAsync is for a session that connects, disconnects or ends. That happens under locks, and has no
// SUBACK that must wait for the other nodes.
func (a *applicationClient) syncSubscriptionsAsync() {
	if len(a.session.listSubscriptions()) > 0 {
		a.broker.subscriptionSync.Trigger()
	}
}
