package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/twoway/twoway/httpapi"
	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/internal/cluster"
	"github.com/twoway/twoway/internal/devicestate"
	"github.com/twoway/twoway/internal/outbox"
	"github.com/twoway/twoway/internal/registry"
	"github.com/twoway/twoway/internal/schedules"
	"github.com/twoway/twoway/internal/store"
	"github.com/twoway/twoway/internal/transport"
	"github.com/twoway/twoway/mqttbridge/broker"
	"github.com/twoway/twoway/rpc"
)

// The cluster's name is the start of a salt in its database, so that clusters which share a Redis stay separate.
const clusterNameLength = 8

// clusterNode is the topology of a gateway that shares PostgreSQL and Redis with other nodes.
type clusterNode struct {
	databaseURL string
	options     cluster.Options

	// Set by openStore.
	store *store.Store
	node  *cluster.Node
}

func (c *clusterNode) openStore(ctx context.Context) (_ *store.Store, err error) {
	if err := c.checkCompatibility(ctx); err != nil {
		return nil, err
	}
	c.store, err = store.OpenPostgres(ctx, c.databaseURL)
	if err != nil {
		return nil, err
	}
	salt, err := c.store.GetOrCreateSalt(ctx, store.ClusterSaltName)
	if err == nil {
		c.node, err = cluster.New(c.buildOptions(salt))
	}
	if err != nil {
		return nil, errors.Join(err, c.store.Close())
	}
	return c.store, nil
}

// checkCompatibility runs before store.OpenPostgres, whose migration would break the nodes of an incompatible release.
func (c *clusterNode) checkCompatibility(ctx context.Context) error {
	schemaVersion, salt, err := store.PeekPostgres(ctx, c.databaseURL)
	if err != nil || salt == "" { // without the salt, no node has ever joined
		return err
	}
	return cluster.CheckCompatibility(ctx, c.buildOptions(salt), schemaVersion)
}

func (c *clusterNode) buildOptions(salt string) cluster.Options {
	options := c.options
	options.ClusterName = salt[:clusterNameLength]
	return options
}

// openSecretBox never uses a key file, which the other nodes would not have.
func (c *clusterNode) openSecretBox(key *secretbox.Key) (*secretbox.Box, error) {
	return secretbox.New(key), nil
}

func (c *clusterNode) configureMultiplexer(options *transport.Options) {
	options.Events = c.node.Hooks.Events
	options.Reporter = c.node.Hooks.Presence
}

func (c *clusterNode) configureRPC(options *rpc.Options) {
	options.Links = c.node.Hooks.Links
	options.TwoWay = c.node.Hooks.TwoWay
	options.OneWay = c.node.Hooks.OneWay
}

func (c *clusterNode) configureOutbox(options *outbox.Options) {
	options.Cluster = c.node.Hooks.OutboxCluster
	options.Devices = c.node.Hooks.OutboxDevices
}

func (c *clusterNode) configureDeviceState(options *devicestate.Options) { options.IsShared = true }

func (c *clusterNode) configureSchedules(options *schedules.Options) { options.IsShared = true }

func (c *clusterNode) configureBroker(options *broker.Options) {
	options.Peers = c.node.Hooks.BrokerPeers
}

func (c *clusterNode) connectComponents(
	ctx context.Context, local cluster.Components, devices *registry.Devices, endpoints *registry.EndpointRows,
	sessions *registry.Sessions,
) (_ cluster.EntryPoints, err error) {
	local.Follower, err = registry.NewFollower(ctx, c.store, devices, local.Keys, local.Limits)
	if err == nil {
		err = local.Follower.FollowEndpoints(ctx, endpoints)
	}
	if err == nil {
		err = local.Follower.FollowSessions(ctx, sessions)
	}
	if err != nil {
		return cluster.EntryPoints{}, err
	}
	return c.node.Connect(local), nil
}

func (c *clusterNode) wrapRoutes(api *httpapi.API, routes http.Handler) http.Handler {
	return api.RejectWhileUnhealthy(c.node.CheckFresh, routes)
}

func (c *clusterNode) checkMembership() error { return c.node.CheckMembership() }

func (c *clusterNode) start()                    { c.node.Start() }
func (c *clusterNode) drain(ctx context.Context) { c.node.Drain(ctx) }
func (c *clusterNode) stop()                     { c.node.Close() }
