package record

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twoway/twoway/internal/auth"
)

// maxPageBytes ends a page of large replies early.
const maxPageBytes = 4 << 20

// Page is a part of a list of calls. Before the last page, it may be shorter than its limit, or empty.
type Page struct {
	Records []*Record
	Next    Cursor // the Query.After of the next page; zero on the last
}

// A candidate is a call that may belong on a page.
type candidate struct {
	cursor Cursor
	size   int
	record *Record // nil for a stored call, which is loaded only if it is on the page
}

func (q *Query) toCandidates(records []*Record) []candidate {
	candidates := make([]candidate, len(records))
	for index, r := range records {
		summary := r.summarize()
		candidates[index] = candidate{q.GetCursor(&summary), summary.Size, r}
	}
	return candidates
}

func toRecords(candidates []candidate) []*Record {
	records := make([]*Record, len(candidates))
	for index, c := range candidates {
		records[index] = c.record
	}
	return records
}

// filter removes from records those that do not match, or are outside the scope of key.
func (q *Query) filter(records []*Record, key *auth.Key) []*Record {
	return slices.DeleteFunc(records, func(r *Record) bool {
		summary := r.summarize()
		return !q.matches(&summary) || !r.IsVisibleTo(key)
	})
}

// List returns up to limit calls within a key's scope. Its cost does not depend on the number of stored calls.
func (t *Tracker) List(ctx context.Context, query Query, limit int, key *auth.Key) (page Page, err error) {
	if query.IsAscending() {
		query.EndedUntil = time.UnixMicro(max(time.Now().UnixMicro(), t.sealedUntil.Load()+1))
		if err := cmp.Or(t.SealEnds(ctx, query.EndedUntil), t.peers.SealEnds(query.EndedUntil)); err != nil {
			return Page{}, err
		}
	}
	local := t.ListLocal(query, limit, key)
	remote, err := t.peers.ListLocal(query, limit, key)
	if err != nil {
		return Page{}, err
	}
	b := &pageBuilder{
		tracker: t, query: query, limit: limit, key: key,
		candidates: query.toCandidates(slices.Concat(local, remote)), isRemote: map[string]bool{},
	}
	for _, r := range remote {
		b.isRemote[r.ID] = true
	}
	if err := b.addStoredCalls(ctx); err != nil {
		return Page{}, err
	}
	isBeyondHorizon := func(c candidate) bool { return b.isBeyondHorizon(c.cursor) }
	selected, isFull := query.selectFirst(slices.DeleteFunc(b.candidates, isBeyondHorizon), limit)
	page.Next = b.horizon
	if isFull {
		selected = selected[:len(selected)-1]
		page.Next = selected[len(selected)-1].cursor
	}
	page.Records, err = b.loadRecords(ctx, selected)
	return page, err
}

// ListLocal returns the first of this node's ordinary calls that List could need.
func (t *Tracker) ListLocal(query Query, limit int, key *auth.Key) []*Record {
	selected, _ := query.selectFirst(query.toCandidates(query.filter(t.snapshotLocalCalls(query.Tags), key)), limit)
	return toRecords(selected)
}

func (q *Query) sortCandidates(candidates []candidate) {
	slices.SortFunc(candidates, func(a, b candidate) int { return q.Compare(a.cursor, b.cursor) })
}

// selectFirst returns the candidates that fit on a page, which has at least one. If isFull, it also returns the first
// that does not fit.
func (q *Query) selectFirst(candidates []candidate, limit int) (selected []candidate, isFull bool) {
	q.sortCandidates(candidates)
	// A command that ended between two of the reads is there twice.
	candidates = slices.CompactFunc(candidates, func(a, b candidate) bool { return a.cursor.ID == b.cursor.ID })
	totalBytes := 0
	for index, c := range candidates {
		totalBytes += c.size
		if index > 0 && (index >= limit || totalBytes > maxPageBytes) {
			return candidates[:index+1], true
		}
	}
	return candidates, false
}

// snapshotLocalCalls returns the calls that have tags.
func (t *Tracker) snapshotLocalCalls(tags Tags) []*Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	completed := t.getCompletedLocked()
	all := make([]*Record, 0, len(t.open)+len(completed))
	hasTags := func(id string) bool { return tags == Tags{} || t.tags[id].includes(tags) }
	for id, c := range t.open {
		// Without a handle it is not in its device queue yet, and a later call could overtake it.
		if c.handle != nil && hasTags(id) {
			all = append(all, c.snapshotLocked())
		}
	}
	for id, r := range completed {
		if hasTags(id) {
			all = append(all, r)
		}
	}
	return all
}

// EachPersistent visits a device's persistent commands, the open ones first.
func (t *Tracker) EachPersistent(ctx context.Context, device string, visit func(*Record)) error {
	for _, inOutbox := range []bool{true, false} {
		err := t.store.EachCall(ctx, device, inOutbox, func(r *Record) bool {
			if r.Persistent {
				visit(r)
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}
