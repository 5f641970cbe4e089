-- Renews one node's lease, and applies the operations that the node has queued since its last sync.
-- Times are in milliseconds, on the clock of Redis.
local nodesKey = KEYS[1]      -- hash: node id -> lease. Every protocol version uses this key and the field `expires`.
local generationKey = KEYS[2] -- string: identifies the current data of Redis, and holds the cluster's initial limits
local ownersKey = KEYS[3]     -- hash: device id -> owner
local presenceKey = KEYS[4]   -- hash: device id -> presence
local ratesKey = KEYS[5]      -- hash: API key name -> token bucket
local sweepKey = KEYS[6]      -- string: the time and the cursors of the last step of the sweep
-- The corresponding keys of protocol version 0.
local legacyGenerationKey, legacyOwnersKey, legacyPresenceKey = KEYS[7], KEYS[8], KEYS[9]

local request = cjson.decode(ARGV[1])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function decodeOptional(text) return text and cjson.decode(text) or nil end

local leases = {}
local storedLeases = redis.call('HGETALL', nodesKey)
for i = 1, #storedLeases, 2 do
  local id, lease = storedLeases[i], cjson.decode(storedLeases[i + 1])
  if lease.expires > now then leases[id] = lease else redis.call('HDEL', nodesKey, id) end
end

-- Two nodes are compatible if the protocol version of each is at least the other's minimum.
if request.join or request.check_only then
  for _, lease in pairs(leases) do
    local protocol = lease.protocol or 0
    if protocol < request.min_protocol or request.protocol < (lease.min_protocol or 0) then
      return cjson.encode({incompatible_protocol = protocol})
    end
  end
  if request.check_only then return '{}' end
end

local function saveLease(id, lease)
  leases[id] = lease
  redis.call('HSET', nodesKey, id, cjson.encode(lease))
end

-- A placeholder blocks all grants until its node has registered again or it expires, because that node may still use
-- devices and permits that Redis has no record of.
local function savePlaceholder(id, expires)
  saveLease(id, {
    term = 0, sequence = 0, registering = true, expires = expires, pools = {},
    protocol = request.protocol, min_protocol = request.min_protocol,
  })
end

local generation = decodeOptional(redis.call('GET', generationKey))
local ownLease = leases[request.node]
if ownLease and ownLease.sequence >= request.sequence then
  return redis.error_reply('a sync request arrived after one with a higher sequence number')
end

-- A restart or a failover of Redis may lose data, and therefore starts a new generation.
local function joinCluster()
  local info = redis.pcall('INFO', 'server')
  local runID = type(info) == 'string' and string.match(info, 'run_id:(%x+)') or ''
  if not generation or generation.run_id ~= runID then
    generation = {run_id = runID, created = now, limits = generation and generation.limits}
    for id in pairs(leases) do savePlaceholder(id, now + request.ttl) end
  end
  if request.generation ~= generation.created and now < generation.created + request.ttl then
    for _, id in ipairs(request.peers) do
      if not leases[id] then savePlaceholder(id, generation.created + request.ttl) end
    end
  end
  leases[request.node] = nil
  if not generation.limits or next(leases) == nil then generation.limits = request.limits end
  redis.call('SET', generationKey, cjson.encode(generation))
  redis.call('UNLINK', legacyOwnersKey, legacyPresenceKey)
  ownLease = {term = request.term, pools = {}, protocol = request.protocol, min_protocol = request.min_protocol}
end

if request.join then
  joinCluster()
elseif not ownLease or not generation or ownLease.term ~= request.term then
  return redis.error_reply('the lease has expired')
end
ownLease.sequence = request.sequence
ownLease.expires = now + request.ttl
ownLease.registering = request.registering
ownLease.draining = request.draining
ownLease.registry_version = request.registry_version
leases[request.node] = ownLease

-- A node of protocol version 0 compares no versions, and could rejoin after a pause or a partition. Its script fails
-- while this key is not JSON, so it gets no lease and sends no command.
redis.call('SET', legacyGenerationKey, 'reserved by a newer release', 'PX', request.ttl)

local response = {
  now = now, generation = generation.created, recovered = now >= generation.created + request.recovery_window,
  registry_version = 0, terms = {}, draining = {}, pools = {}, devices = {}, rates = {},
}
local nodeCount = 0
for id, lease in pairs(leases) do
  nodeCount = nodeCount + 1
  response.terms[id] = lease.term
  response.draining[id] = lease.draining
  response.registry_version = math.max(response.registry_version, lease.registry_version or 0)
  if lease.registering then response.recovered = false end
end
if request.join then response.limits = generation.limits end

-- A node's permits are part of its lease. Free permits go to the nodes in the order of their oldest waiters. A node
-- does not wait for an earlier one to collect its permits if the rest suffice, since each turn costs two round trips.
local function grantPermits(name, own)
  local free, totalDemand = own.limit - own.retained, own.demand
  local otherWaiterCount, earlierWaiterCount = 0, 0
  local nextNode, oldestSince = nil, math.huge
  for id, lease in pairs(leases) do
    local pool = id ~= request.node and lease.pools[name]
    if pool then
      free = free - pool.share
      totalDemand = totalDemand + pool.demand
    end
    if pool and pool.waiting > 0 then
      otherWaiterCount = otherWaiterCount + pool.waiting
      if pool.since < own.since then earlierWaiterCount = earlierWaiterCount + pool.waiting end
      if pool.since < oldestSince then nextNode, oldestSince = id, pool.since end
    end
  end
  local granted = 0
  if response.recovered then
    granted = math.max(0, math.min(free - earlierWaiterCount, own.requested))
    local surplus = math.max(0, free - granted - otherWaiterCount)
    granted = granted + math.min(own.prefetch, math.floor(surplus / (2 * nodeCount)))
  end
  ownLease.pools[name] = {
    share = own.retained + granted, demand = own.demand, waiting = math.max(0, own.requested - granted), since = own.since,
  }
  return {
    granted = granted, contended = free - granted < otherWaiterCount, exhausted = totalDemand > own.limit,
    next_node = free > granted and nextNode or nil,
  }
end
for name, demand in pairs(request.pools) do response.pools[name] = grantPermits(name, demand) end

local function isClaimValid(claim)
  return claim ~= nil and leases[claim.node] ~= nil and leases[claim.node].term == claim.term
end
local function hasLink(presence) return isClaimValid(presence) and presence.since ~= nil end
local function isConnected(presence) return hasLink(presence) or (isClaimValid(presence) and presence.unsubscribed) end

local function takesPrecedence(other, own)
  if other.since then return not (own.since and own.since >= other.since) end
  return not isConnected(own)
end

-- The newest link takes precedence, and then a connection without a subscription. Such a connection on another node is
-- stored as the fallback, which applies again when the primary connection has closed.
local function updatePresence(device, stored, own)
  own.node, own.term = request.node, request.term
  local primary, secondary = own, stored
  if stored and stored.node == request.node then secondary = stored.fallback end
  if isConnected(secondary) and takesPrecedence(secondary, own) then primary, secondary = secondary, own end
  if not primary.since and not primary.offline_reason then
    redis.call('HDEL', presenceKey, device)
    return nil
  end
  primary.fallback = nil
  if isConnected(secondary) and secondary.unsubscribed then
    secondary.fallback = nil
    primary.fallback = secondary
  end
  redis.call('HSET', presenceKey, device, cjson.encode(primary))
  return primary
end

-- A device without an owner is assigned to the node that it is connected to, or else to the requesting node.
local function updateDevice(device, update)
  local owner = decodeOptional(redis.call('HGET', ownersKey, device))
  local presence = decodeOptional(redis.call('HGET', presenceKey, device))
  local previousNode = nil
  if update.presence then
    if hasLink(presence) and presence.node ~= request.node then previousNode = presence.node end
    presence = updatePresence(device, presence, update.presence)
  end
  if owner and (not isClaimValid(owner) or (update.release and owner.node == request.node)) then
    owner = nil
    redis.call('HDEL', ownersKey, device)
  end
  if not owner and (update.retain or (update.assign and response.recovered)) then
    local node = not update.retain and hasLink(presence) and presence.node or request.node
    owner = {node = node, term = leases[node].term, epoch = clock[1] .. '.' .. clock[2]}
    redis.call('HSET', ownersKey, device, cjson.encode(owner))
  end
  return {owner = owner, presence = presence, previous_node = previousNode}
end
for device, update in pairs(request.devices) do response.devices[device] = updateDevice(device, update) end

-- The capacity of a bucket is the tokens of one second.
local function takeTokens(keyName, demand)
  local capacity = math.ceil(demand.rate)
  local bucket = decodeOptional(redis.call('HGET', ratesKey, keyName)) or {tokens = capacity, at = now}
  local tokens = math.min(capacity, bucket.tokens + math.max(0, now - bucket.at) * demand.rate / 1000)
  local granted = math.min(demand.count, math.floor(tokens))
  local fullAt = now + math.min(1000 * capacity / demand.rate, 2 ^ 52)
  redis.call('HSET', ratesKey, keyName, cjson.encode({tokens = tokens - granted, at = now, expires = fullAt}))
  return {granted = granted, remaining = tokens - granted}
end
for keyName, demand in pairs(request.rates) do response.rates[keyName] = takeTokens(keyName, demand) end

-- Deletes the expired entries in one page of a hash, and returns the cursor of the next page.
local function sweepPage(key, cursor, isExpired)
  local page = redis.call('HSCAN', key, cursor or '0', 'COUNT', request.sweep.count)
  for i = 1, #page[2], 2 do
    local field = page[2][i]
    if isExpired(cjson.decode(page[2][i + 1]), field) then redis.call('HDEL', key, field) end
  end
  return page[1]
end

-- A presence without a connection only explains why its device is offline. The first sweep that finds it sets `expires`.
local function expirePresence(presence, device)
  if isConnected(presence) then return false end
  local expires = now + (isClaimValid(presence) and request.sweep.offline_ttl or request.ttl)
  if not presence.expires or expires < presence.expires then
    presence.expires = expires
    redis.call('HSET', presenceKey, device, cjson.encode(presence))
  end
  return presence.expires <= now
end

-- The entries of departed nodes, deleted devices and deleted keys may never be read again. The nodes share one sweep.
local function advanceSweep()
  local sweep = decodeOptional(redis.call('GET', sweepKey)) or {at = 0}
  if math.abs(now - sweep.at) < request.sweep.interval then return end
  redis.call('SET', sweepKey, cjson.encode({
    at = now,
    owners = sweepPage(ownersKey, sweep.owners, function(owner) return not isClaimValid(owner) end),
    presence = sweepPage(presenceKey, sweep.presence, expirePresence),
    rates = sweepPage(ratesKey, sweep.rates, function(bucket) return (bucket.expires or 0) <= now end),
  }))
end
if request.sweep and response.recovered then advanceSweep() end

if request.leave then
  redis.call('HDEL', nodesKey, request.node)
  if nodeCount == 1 then redis.call('UNLINK', ownersKey, presenceKey) end
else
  saveLease(request.node, ownLease)
end
return cjson.encode(response)
