package lease

import (
	_ "embed"
	"encoding/json/v2"
	"time"

	"github.com/redis/rueidis"

	"github.com/twoway/twoway/internal/cluster/bus"
)

//go:embed sync.lua
var syncSource string

var syncScript = rueidis.NewLuaScript(syncSource)

const presenceKey = "presence"

// scriptKeys are the KEYS of sync.lua, which describes them.
var scriptKeys = []string{"nodes", "generation", "owners", presenceKey, "rates", "sweep", "era", "homes", "sightings"}

// A syncRequest is the argument of sync.lua. Times and durations are in milliseconds, on the clock of Redis.
type syncRequest struct {
	Protocol    int  `json:"protocol"`
	MinProtocol int  `json:"min_protocol"`
	CheckOnly   bool `json:"check_only,omitzero"` // only compare the protocol versions

	Node            string `json:"node"`
	Term            int64  `json:"term"`
	Sequence        int64  `json:"sequence"`
	TTL             int64  `json:"ttl"`
	RecoveryWindow  int64  `json:"recovery_window"`
	RegistryVersion int64  `json:"registry_version"`
	Leave           bool   `json:"leave,omitzero"`
	IsRegistering   bool   `json:"registering,omitzero"` // the node has more state to register for this term
	IsDraining      bool   `json:"draining,omitzero"`

	Join       bool     `json:"join,omitzero"` // the first request of a term, which also sets the next three fields
	Generation int64    `json:"generation"`
	Peers      []string `json:"peers"`
	Limits     string   `json:"limits,omitzero"`

	Pools   map[string]poolRequest `json:"pools"`
	Devices map[string]*deviceOp   `json:"devices"`
	Rates   map[string]*rateOp     `json:"rates"`
	Sweep   *sweepRequest          `json:"sweep,omitzero"`
}

// A sweepRequest asks for one step of the sweep that deletes stale entries, unless another node has just run one.
type sweepRequest struct {
	Interval   int64 `json:"interval"`    // the minimum time between two steps
	Count      int   `json:"count"`       // the entries of each hash that one step visits
	OfflineTTL int64 `json:"offline_ttl"` // how long a running node's reason for a disconnect is kept
}

const sweepInterval = 900 * time.Millisecond // below renewInterval, so that each renewal of a single node runs a step

var sweepStep = &sweepRequest{
	Interval: sweepInterval.Milliseconds(), Count: maxDevicesPerSync, OfflineTTL: (24 * time.Hour).Milliseconds(),
}

// A syncResponse is the result of sync.lua.
type syncResponse struct {
	IncompatibleProtocol *int `json:"incompatible_protocol"` // if set, the request had no effect

	Now             int64            `json:"now"`
	Generation      int64            `json:"generation"`
	IsRecovered     bool             `json:"recovered"` // every node has registered its state
	RegistryVersion int64            `json:"registry_version"`
	Terms           map[string]int64 `json:"terms"`    // by node id
	Draining        map[string]bool  `json:"draining"` // by node id
	Limits          string           `json:"limits"`

	Pools   map[string]poolGrant `json:"pools"`
	Devices map[string]Placement `json:"devices"`
	Rates   map[string]rateGrant `json:"rates"`
}

func runScript(redis *bus.Redis, request *syncRequest) (*syncResponse, error) {
	client, err := redis.Client()
	if err != nil {
		return nil, err
	}
	argument, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	keys := make([]string, len(scriptKeys))
	for i, name := range scriptKeys {
		keys[i] = redis.Key(name)
	}
	ctx, cancel := bus.NewRequestContext()
	defer cancel()
	result, err := syncScript.Exec(ctx, client, keys, []string{string(argument)}).AsBytes()
	if err != nil {
		return nil, err
	}
	response := &syncResponse{}
	if err := json.Unmarshal(result, response); err != nil {
		return nil, err
	}
	if version := response.IncompatibleProtocol; version != nil {
		return nil, &incompatibleError{peerVersion: *version}
	}
	return response, nil
}
