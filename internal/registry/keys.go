package registry

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/secretbox"
	"github.com/twoway/twoway/rpc"
)

// BuiltInKeyName names the admin key that comes from the environment or the data directory.
const BuiltInKeyName = "admin"

// KeyStore is the storage that Keys needs.
type KeyStore interface {
	// Keys includes the expired keys.
	Keys(ctx context.Context) ([]*auth.Key, error)
	ChangeStore
}

// Keys holds every API key in memory.
type Keys struct {
	store     KeyStore
	builtIn   *auth.Key
	secrets   *secretbox.Box
	listeners []func()
	runner    txRunner
	labels    *labelIndex // nil before IndexLabels
	index     atomic.Pointer[keyIndex]

	mu             sync.Mutex // held while the index or the suspension changes
	suspension     error
	scopeListeners []func(*auth.Key)
	expiryTimer    *time.Timer // nil until a key or secret has an expiry
}

// OpenKeys loads the stored keys and adds the built-in admin key.
func OpenKeys(ctx context.Context, store KeyStore, adminSecret string) (*Keys, error) {
	k := &Keys{
		store:   store,
		secrets: secretbox.New(nil),
		runner:  &localRunner{store, newFIFOLock()},
		builtIn: &auth.Key{Name: BuiltInKeyName, Role: auth.Admin, Hash: auth.HashSecret(adminSecret)},
	}
	k.builtIn.Activate("", nil)
	k.index.Store(&keyIndex{byName: map[string]*auth.Key{BuiltInKeyName: k.builtIn}})
	if err := k.reload(ctx); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Keys) reload(ctx context.Context) error {
	stored, err := k.store.Keys(ctx)
	if err != nil {
		return err
	}
	release := k.preloadLabels(ctx, peerPreloadTimeout, stored...)
	defer release()
	k.replace(func(byName map[string]*auth.Key) {
		clear(byName)
		for _, key := range append(stored, k.builtIn) {
			byName[key.Name] = key
		}
	})
	return nil
}

// OnDelete adds a listener for the deletion or expiry of a key, before the keys are in use. It must not block.
func (k *Keys) OnDelete(listener func()) { k.listeners = append(k.listeners, listener) }

// BuiltIn returns the built-in admin key.
func (k *Keys) BuiltIn() *auth.Key { return k.builtIn }

// HasSeveral reports whether a key exists besides the built-in one. It takes no lock.
func (k *Keys) HasSeveral() bool { return len(k.index.Load().byName) > 1 }

// FindBySecret returns the key that secret authenticates, bound to that secret, or nil.
func (k *Keys) FindBySecret(secret string) *auth.Key { return k.FindByHash(auth.HashSecret(secret)) }

// FindByHash is FindBySecret for the hash of the secret.
func (k *Keys) FindByHash(hash auth.Hash) *auth.Key { return k.index.Load().byHash[hash] }

// ExplainRejection returns why FindBySecret no longer finds secret, or nil if no stored key has it.
func (k *Keys) ExplainRejection(secret string) error {
	return k.index.Load().rejections[auth.HashSecret(secret)]
}

// FindByName returns the key with this name, bound to no secret, or nil if there is none or it has expired.
func (k *Keys) FindByName(name string) *auth.Key {
	key := k.index.Load().byName[name]
	if key == nil || key.Lifetime().Err() != nil {
		return nil
	}
	return key
}

// List returns the keys, including the expired ones, in order of name.
func (k *Keys) List() []*auth.Key {
	compareNames := func(a, b *auth.Key) int { return strings.Compare(a.Name, b.Name) }
	return slices.SortedFunc(maps.Values(k.index.Load().byName), compareNames)
}

// SetSuspension suspends every key with cause, or with nil ends the suspension.
// A node suspends its keys while it cannot read which have been deleted.
func (k *Keys) SetSuspension(cause error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.suspension = cause
	k.refreshSuspensionsLocked(func(*auth.Key) bool { return true })
}

var errKeyUnknown = apierror.Errorf(apierror.Unavailable,
	"the API key is not known on the node that has the device: it was deleted, has expired, or was created a moment ago")

// Authorize returns the limits and the rights of the key that a stored or forwarded request names.
// The authorization is already cancelled if there is no such key.
func (k *Keys) Authorize(name, id string) (rpc.Quota, rpc.Authorization) {
	key := k.FindByName(name)
	if key == nil || key.ID != id {
		key = &auth.Key{Name: name}
		key.Activate(id, errKeyUnknown)
	}
	return key.Quota(), key.Authorization()
}
