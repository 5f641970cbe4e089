package registry

import (
	"maps"
	"reflect"
	"time"

	"github.com/twoway/twoway/internal/auth"
)

// maxExpiryTimerDelay bounds the error of Keys.expiryTimer after a step of the wall clock.
const maxExpiryTimerDelay = time.Second

// A keyIndex holds the keys as they are until nextExpiry. It is replaced, and never modified once it is published.
type keyIndex struct {
	byName     map[string]*auth.Key    // includes the expired keys
	byHash     map[auth.Hash]*auth.Key // bound to each valid secret
	rejections map[auth.Hash]error     // for each stored secret that is not valid
	nextExpiry time.Time               // of a key or a secret; zero if there is none
}

// replace publishes the keys that change leaves, and revokes the keys and secrets that it has removed or that have
// expired. Every node ends a grace period by its own clock, so that needs neither the database nor Redis.
func (k *Keys) replace(change func(byName map[string]*auth.Key)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	before := k.index.Load()
	after := &keyIndex{
		byName: maps.Clone(before.byName), byHash: map[auth.Hash]*auth.Key{}, rejections: map[auth.Hash]error{},
	}
	change(after.byName)
	for name, key := range after.byName {
		key = k.adoptRevision(before.byName[name], key, now)
		after.byName[name] = key
		k.indexSecrets(before, after, key, now)
	}
	k.index.Store(after)
	k.applyScopeChangesLocked(before)
	for name, key := range before.byName {
		k.endRevision(key, after.byName[name], now)
	}
	for hash, bound := range before.byHash {
		if after.byHash[hash] == nil {
			bound.RevokeWithCause(auth.ErrSecretReplaced)
		} else if hasLostAdminRole(bound, after.byHash[hash]) {
			bound.RevokeWithCause(auth.ErrAdminRoleRemoved)
		}
	}
	k.scheduleExpiryLocked()
}

// adoptRevision returns the activated key that replaces previous, which may be nil.
func (k *Keys) adoptRevision(previous, key *auth.Key, now time.Time) *auth.Key {
	switch {
	case key == previous:
	case previous == nil || previous.ID != key.ID || previous.Lifetime().Err() != nil:
		key.SetLabelIndex(k.LabelIndex())
		key.Activate(key.ID, k.getSuspensionLocked(key))
		if key.HasExpired(now) {
			key.RevokeWithCause(key.NewExpiryError())
		}
	case isSameRevision(previous, key):
		return previous
	default:
		key.SetLabelIndex(k.LabelIndex())
		key.Supersede(previous)
	}
	return key
}

// isSameRevision compares the exported fields.
func isSameRevision(a, b *auth.Key) bool {
	valueOfB := reflect.ValueOf(b).Elem()
	for field, value := range reflect.ValueOf(a).Elem().Fields() {
		if field.IsExported() && !reflect.DeepEqual(value.Interface(), valueOfB.FieldByIndex(field.Index).Interface()) {
			return false
		}
	}
	return true
}

// indexSecrets adds the secrets of key to after.
func (k *Keys) indexSecrets(before, after *keyIndex, key *auth.Key, now time.Time) {
	newest := auth.PreviousSecret{Hash: key.Hash, ExpiresAt: key.ExpiresAt}
	for _, secret := range append(auth.PreviousSecrets{newest}, key.PreviousSecrets...) {
		switch {
		case secret.Hash == k.builtIn.Hash && key != k.builtIn: // the operator has made it the built-in key's secret
		case key.HasExpired(now) || key.Lifetime().Err() != nil:
			after.rejections[secret.Hash] = key.NewExpiryError()
		case !secret.ExpiresAt.IsZero() && !now.Before(secret.ExpiresAt):
			after.rejections[secret.Hash] = auth.ErrSecretReplaced
		default:
			earlier := before.byHash[secret.Hash]
			if earlier != nil && (earlier.Current() != key || hasLostAdminRole(earlier, key)) {
				earlier = nil
			}
			after.byHash[secret.Hash] = key.BindSecret(secret.Hash, earlier, k.getSuspensionLocked(key))
			after.addExpiry(secret.ExpiresAt)
		}
	}
}

// hasLostAdminRole reports a change that ends open requests, because those check the role admin only at their start.
func hasLostAdminRole(before, after *auth.Key) bool {
	return before.Role == auth.Admin && after.Role != auth.Admin
}

func (x *keyIndex) addExpiry(at time.Time) {
	if !at.IsZero() && (x.nextExpiry.IsZero() || at.Before(x.nextExpiry)) {
		x.nextExpiry = at
	}
}

// endRevision notifies the holders of key that successor has its name. successor may be nil, or key itself.
func (k *Keys) endRevision(key, successor *auth.Key, now time.Time) {
	switch {
	case key.Lifetime().Err() != nil:
		return
	case successor == nil || successor.ID != key.ID:
		key.Revoke()
	case successor.HasExpired(now):
		key.RevokeWithCause(successor.NewExpiryError())
	default:
		if successor != key {
			key.NotifyChanged()
		}
		return
	}
	for _, listener := range k.listeners {
		listener()
	}
}

func (k *Keys) scheduleExpiryLocked() {
	if k.expiryTimer != nil {
		k.expiryTimer.Stop()
	}
	if nextExpiry := k.index.Load().nextExpiry; !nextExpiry.IsZero() {
		k.expiryTimer = time.AfterFunc(min(time.Until(nextExpiry), maxExpiryTimerDelay), k.applyExpiry)
	}
}

func (k *Keys) applyExpiry() {
	if time.Until(k.index.Load().nextExpiry) <= 0 {
		k.replace(func(map[string]*auth.Key) {})
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.scheduleExpiryLocked()
}
