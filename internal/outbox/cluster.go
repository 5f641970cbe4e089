package outbox

// Cluster is what an Outbox needs to share its store with other nodes.
type Cluster interface {
	// AcquireOwnership keeps this node the owner of device until release is called. It may wait for Redis. If another node
	// is the owner, that node is notified to read the device's queue, and isOwner is false. An error is temporary.
	AcquireOwnership(device string) (release func(), isOwner bool, err error)
	// IsLeader reports whether this node is the one that expires and deletes stored calls.
	IsLeader() bool
	// HasLeft reports whether a node is known to have left the cluster. It may wait for Redis.
	HasLeft(node string) bool
}

// SingleNode is the Cluster of a node without peers. Its value is the node's id.
type SingleNode string

// AcquireOwnership implements Cluster.
func (SingleNode) AcquireOwnership(string) (release func(), isOwner bool, err error) {
	return func() {}, true, nil
}

// IsLeader implements Cluster.
func (SingleNode) IsLeader() bool { return true }

// HasLeft implements Cluster.
func (id SingleNode) HasLeft(node string) bool { return node != string(id) }

// HasOpenCommands reports whether a device has open commands other than deferred ones, or may have.
func (o *Outbox) HasOpenCommands(device string) bool {
	open, err := o.Store.HasQueue(o.ctx, device)
	return open || err != nil
}
