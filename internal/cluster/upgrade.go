package cluster

import (
	"context"

	"github.com/twoway/twoway/internal/cluster/bus"
	"github.com/twoway/twoway/internal/cluster/lease"
)

// maxLegacySchemaVersion is the newest database schema that a node of protocol version 0 opens.
const maxLegacySchemaVersion = 4

// CheckCompatibility returns an error if nodes with an incompatible protocol version are running. It must be called
// before the database is migrated, so that those nodes keep working and can restart.
//
// If nodes of protocol version 0 can run on schemaVersion, it blocks until Redis has confirmed that none does.
// Otherwise the node may start before its Redis, and the lease repeats the check when it joins.
func CheckCompatibility(ctx context.Context, options Options, schemaVersion int64) error {
	redis, err := bus.NewRedis(options.RedisURL, options.ClusterName)
	if err != nil {
		return err
	}
	defer redis.Close()
	return lease.CheckCompatibility(ctx, redis, schemaVersion <= maxLegacySchemaVersion, options.Log)
}
