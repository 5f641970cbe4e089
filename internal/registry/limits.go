package registry

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/base/setting"
	"github.com/twoway/twoway/rpc"
)

// LimitStore is the storage that Limits needs: each override's name and its value as text.
type LimitStore interface {
	LimitOverrides(ctx context.Context) (map[string]string, error)
	ChangeStore
}

// Limits applies the overrides that were set at run time to the configured limits.
type Limits struct {
	store  LimitStore
	runner txRunner
	apply  func(rpc.Limits)

	mu         sync.Mutex
	configured rpc.Limits
	overrides  map[string]string
	effective  rpc.Limits
}

// OpenLimits calls apply with the effective limits, now and after every change.
func OpenLimits(ctx context.Context, store LimitStore, configured rpc.Limits, apply func(rpc.Limits)) (*Limits, error) {
	runner := &localRunner{store, newFIFOLock()}
	l := &Limits{store: store, runner: runner, configured: configured, apply: apply}
	if err := l.reload(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Limits) reload(ctx context.Context) error {
	overrides, err := l.store.LimitOverrides(ctx)
	if err != nil {
		return err
	}
	l.update(func() { l.overrides = overrides })
	return nil
}

// Configure replaces the configured limits, and keeps the overrides.
func (l *Limits) Configure(base rpc.Limits) { l.update(func() { l.configured = base }) }

func (l *Limits) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.effective = applyOverrides(l.configured, l.overrides)
	l.apply(l.effective)
}

// Get returns the effective limits and the names of those overridden.
func (l *Limits) Get() (effective rpc.Limits, overridden []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.effective, slices.Sorted(maps.Keys(l.overrides))
}

// Patch sets overrides, or clears those whose value is nil: all of them, or none.
func (l *Limits) Patch(ctx context.Context, changes map[string]*string) error {
	var overrides map[string]string
	return l.runner.run(ctx, func(ctx context.Context, writer Writer) (err error) {
		overrides, err = l.mergeOverrides(changes)
		if err != nil {
			return apierror.Invalidf("%v", err)
		}
		return writer.SetLimitOverrides(ctx, overrides)
	}, func() { l.update(func() { l.overrides = overrides }) })
}

func (l *Limits) mergeOverrides(changes map[string]*string) (map[string]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	overrides := maps.Clone(l.overrides)
	fields := setting.NewFieldSet(&rpc.Limits{})
	for name, value := range changes {
		if err := fields.Check(name); err != nil {
			return nil, err
		}
		if value == nil {
			delete(overrides, name)
			continue
		}
		if err := fields.Set(name, *value); err != nil {
			return nil, err
		}
		overrides[name] = *value
	}
	return overrides, nil
}

// applyOverrides skips an override whose name or value this release does not accept. It can still be cleared.
func applyOverrides(limits rpc.Limits, overrides map[string]string) rpc.Limits {
	fields := setting.NewFieldSet(&limits)
	for name, value := range overrides {
		_ = fields.Set(name, value)
	}
	return limits
}
