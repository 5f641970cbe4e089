package server

import (
	"context"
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

// A topology is everything that differs between a single node and a cluster node. The server builds the options of a
// single node, and the configure methods override them.
type topology interface {
	// openStore is called first.
	openStore(ctx context.Context) (*store.Store, error)
	// openSecretBox gets the key from the environment, or nil.
	openSecretBox(key *secretbox.Key) (*secretbox.Box, error)

	configureMultiplexer(options *transport.Options)
	configureRPC(options *rpc.Options)
	configureOutbox(options *outbox.Options)
	configureDeviceState(options *devicestate.Options)
	configureBroker(options *broker.Options)
	configureSchedules(options *schedules.Options)

	// connectComponents returns the entry points that replace those of local.
	connectComponents(
		ctx context.Context, local cluster.Components, devices *registry.Devices, endpoints *registry.EndpointRows,
		sessions *registry.Sessions,
	) (cluster.EntryPoints, error)
	wrapRoutes(api *httpapi.API, routes http.Handler) http.Handler
	// checkMembership returns an error while the node is not part of its cluster.
	checkMembership() error

	start()
	drain(ctx context.Context)
	stop()
}

// newTopology is the only branch on whether the gateway is a cluster node.
func (s *Server) newTopology() topology {
	if s.config.Redis == "" {
		return singleNode{dataDirectory: s.config.Data}
	}
	return &clusterNode{databaseURL: s.config.Database, options: cluster.Options{
		RedisURL: s.config.Redis, NodeID: s.nodeID, Limits: s.config.Limits, Log: s.log, OnFatal: s.reportFatal,
	}}
}

// singleNode is the topology of a gateway without peers.
type singleNode struct{ dataDirectory string }

func (n singleNode) openStore(ctx context.Context) (*store.Store, error) {
	return store.Open(ctx, n.dataDirectory)
}

func (n singleNode) openSecretBox(key *secretbox.Key) (*secretbox.Box, error) {
	if key != nil {
		return secretbox.New(key), nil
	}
	return secretbox.OpenDirectory(n.dataDirectory)
}

func (singleNode) connectComponents(
	_ context.Context, local cluster.Components, _ *registry.Devices, _ *registry.EndpointRows, _ *registry.Sessions,
) (cluster.EntryPoints, error) {
	return local.EntryPoints, nil
}

func (singleNode) wrapRoutes(_ *httpapi.API, routes http.Handler) http.Handler { return routes }

func (singleNode) checkMembership() error { return nil }

func (singleNode) configureMultiplexer(*transport.Options)   {}
func (singleNode) configureRPC(*rpc.Options)                 {}
func (singleNode) configureOutbox(*outbox.Options)           {}
func (singleNode) configureDeviceState(*devicestate.Options) {}
func (singleNode) configureBroker(*broker.Options)           {}
func (singleNode) configureSchedules(*schedules.Options)     {}
func (singleNode) start()                                    {}
func (singleNode) drain(context.Context)                     {}
func (singleNode) stop()                                     {}
