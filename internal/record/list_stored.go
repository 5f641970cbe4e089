package record

import (
	"context"
	"slices"
	"strings"

	"github.com/twoway/twoway/internal/auth"
)

const (
	// maxScannedCalls bounds the stored calls that a page examines, in the outbox and outside it.
	maxScannedCalls = 4096
	// scanBatchSize is the number of summaries in each query after the first.
	scanBatchSize = 1024
	// maxScopeDevices bounds the devices that are examined to turn a scope into a list.
	maxScopeDevices = 256
)

// A pageBuilder collects the candidates for one page.
type pageBuilder struct {
	tracker *Tracker
	query   Query
	limit   int
	key     *auth.Key

	candidates []candidate
	isRemote   map[string]bool // by id, for the candidates from other nodes
	// horizon is set if a scan has stopped at maxScannedCalls. The candidates are complete only up to it.
	horizon Cursor
}

func (b *pageBuilder) isBeyondHorizon(cursor Cursor) bool {
	return b.horizon != Cursor{} && b.query.Compare(cursor, b.horizon) > 0
}

// addStoredCalls adds the stored calls that the page could need. It reads no params or replies.
func (b *pageBuilder) addStoredCalls(ctx context.Context) error {
	if !b.tracker.store.HasCalls() {
		return nil
	}
	devices, err := b.resolveDevices(ctx)
	if err != nil {
		return err
	}
	for _, inOutbox := range []bool{true, false} {
		if !b.query.mayMatchStoredCalls(inOutbox) {
			continue
		}
		if err := b.scanStore(ctx, SummaryQuery{b.query, devices, inOutbox}); err != nil {
			return err
		}
	}
	return nil
}

// mayMatchStoredCalls reports whether q can select an open persistent command or, unless inOutbox, another stored call.
func (q *Query) mayMatchStoredCalls(inOutbox bool) bool {
	if q.IsInbound != nil && *q.IsInbound {
		return false
	}
	if q.IsOrderedByEnd() {
		return !inOutbox && (q.State == "" || q.State.IsFinal())
	}
	if inOutbox && q.Persistent != nil && !*q.Persistent {
		return false
	}
	return q.State == "" || q.State.IsFinal() != inOutbox
}

// resolveDevices returns SummaryQuery.Devices. It is nil if another index suits the query better, or the scope has more
// than maxScopeDevices candidates.
func (b *pageBuilder) resolveDevices(ctx context.Context) ([]string, error) {
	switch {
	case b.query.IsOrderedByEnd() || b.query.IdempotencyKey != "":
		return nil, nil
	case b.query.Device != "":
		return []string{b.query.Device}, nil
	case b.query.Job != "":
		return nil, nil
	}
	scope := b.key.DeviceScope()
	devices, err := listLabeledDevices(ctx, scope)
	if devices == nil && err == nil {
		devices, err = b.expandPatterns(ctx, scope.Patterns)
	}
	return slices.DeleteFunc(devices, func(device string) bool { return !scope.Allows(device) }), err
}

// listLabeledDevices returns nil if scope has no labels, or more than maxScopeDevices devices may have them.
func listLabeledDevices(ctx context.Context, scope auth.DeviceScope) ([]string, error) {
	if scope.Labels == nil || scope.Index == nil {
		return nil, nil
	}
	devices, err := scope.Index.ListCandidates(ctx, scope.Labels, maxScopeDevices+1)
	if err != nil || len(devices) > maxScopeDevices {
		return nil, err
	}
	return append([]string{}, devices...), nil
}

// expandPatterns returns nil if more than maxScopeDevices devices with a stored call may match patterns.
func (b *pageBuilder) expandPatterns(ctx context.Context, patterns auth.Scope) ([]string, error) {
	if patterns == nil || len(patterns) > maxScopeDevices || slices.Contains(patterns, "*") {
		return nil, nil
	}
	devices := []string{}
	for _, pattern := range patterns {
		prefix, _, hasWildcard := strings.Cut(pattern, "*")
		matches := []string{pattern}
		if hasWildcard {
			var err error
			matches, err = b.tracker.store.ListCalledDevices(ctx, prefix, maxScopeDevices+1-len(devices))
			if err != nil {
				return nil, err
			}
		}
		devices = append(devices, matches...)
		if len(devices) > maxScopeDevices {
			return nil, nil
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices), nil
}

// scanStore reads summaries until the page is full up to the last of them, or it has read maxScannedCalls.
func (b *pageBuilder) scanStore(ctx context.Context, query SummaryQuery) error {
	batchSize := b.limit + 1
	for scannedCount := 0; scannedCount < maxScannedCalls; {
		summaries, err := b.tracker.store.ListCallSummaries(ctx, query, batchSize)
		if err != nil {
			return err
		}
		for _, summary := range summaries {
			if b.isCandidate(&summary) {
				b.candidates = append(b.candidates, candidate{cursor: query.GetCursor(&summary), size: summary.Size})
			}
		}
		if len(summaries) < batchSize {
			return nil
		}
		query.After = query.GetCursor(&summaries[len(summaries)-1])
		var isFull bool
		b.candidates, isFull = query.selectFirst(b.candidates, b.limit)
		if isFull && query.Compare(b.candidates[len(b.candidates)-1].cursor, query.After) <= 0 {
			return nil
		}
		scannedCount += batchSize
		batchSize = scanBatchSize
	}
	if !b.isBeyondHorizon(query.After) {
		b.horizon = query.After
	}
	return nil
}

// isCandidate is false for a call that is also in a node's memory, where it is more recent.
func (b *pageBuilder) isCandidate(call *Summary) bool {
	return b.query.matches(call) && call.includes(b.query.Tags) && isInScope(b.key, call.Device, call.Method) &&
		!b.isRemote[call.ID] && !b.tracker.HasLocal(call.ID)
}

// loadRecords returns the records of candidates. It omits a stored call that no longer matches the query.
func (b *pageBuilder) loadRecords(ctx context.Context, candidates []candidate) ([]*Record, error) {
	var loaded []candidate
	var storedIDs []string
	for _, c := range candidates {
		if c.record == nil {
			storedIDs = append(storedIDs, c.cursor.ID)
		} else {
			loaded = append(loaded, c)
		}
	}
	if len(storedIDs) == 0 {
		return toRecords(loaded), nil
	}
	stored, err := b.tracker.store.LoadCalls(ctx, storedIDs)
	if err != nil {
		return nil, err
	}
	loaded = append(loaded, b.query.toCandidates(b.query.filter(stored, b.key))...)
	b.query.sortCandidates(loaded)
	return toRecords(loaded), nil
}
