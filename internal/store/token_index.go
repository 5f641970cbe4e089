package store

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/twoway/twoway/internal/auth"
	"github.com/twoway/twoway/internal/registry"
)

// On SQLite the index of tokens is the table device_tokens, so that an import can fill it in order of hash after it has
// staged its devices. In order of device, each insert would rewrite a random page. PostgreSQL has an ordinary index.

const (
	tokenColumns = "hash_prefix, device, device_added_in"
	// tokenBucketCount is the number of values of the two bytes that select a bucket of a tokenBuffer.
	tokenBucketCount = 1 << 16
)

// A hashPrefix is the start of a token's hash. Several devices may share one, so a lookup also compares the hash.
type hashPrefix [8]byte

func getHashPrefix(hash auth.Hash) hashPrefix { return hashPrefix(hash[:]) }

func (p hashPrefix) getBucketIndex() uint16 { return binary.BigEndian.Uint16(p[:]) }

// buildTokenMatch returns "FROM ... WHERE ..." for the rows of table whose token_hash is placeholder.
func buildTokenMatch(db preparer, table, placeholder string) string {
	if db.isPostgres() {
		return " FROM " + table + " WHERE token_hash = " + placeholder
	}
	return buildTokenJoin(table) + "hash_prefix = substr(" + placeholder + ", 1, 16) AND token_hash = " + placeholder
}

// buildTokenListMatch is buildTokenMatch for a list from encodeList. It may match additional rows.
func buildTokenListMatch(db preparer, table, placeholder string) string {
	if db.isPostgres() {
		return " FROM " + table + " WHERE " + buildInList(db, "token_hash", placeholder)
	}
	return buildTokenJoin(table) + "hash_prefix IN (SELECT substr(value, 1, 16) FROM json_each(" + placeholder + "))"
}

func buildTokenJoin(table string) string {
	return " FROM device_tokens CROSS JOIN " + table + " WHERE id = device AND added_in = device_added_in AND "
}

type tokenEntry struct {
	prefix hashPrefix
	device string
}

// listTokenEntries returns an entry for each device that changes create or update.
func listTokenEntries(changes []registry.Change) (entries []tokenEntry) {
	for _, c := range changes {
		if c.After != nil {
			entries = append(entries, tokenEntry{getHashPrefix(c.After.TokenHash), c.After.ID})
		}
	}
	return entries
}

// insertTokenEntries indexes rows of stored_devices whose added_in is addedIn. A trigger deletes an entry with its row.
func insertTokenEntries(ctx context.Context, tx *transaction, addedIn int64, entries []tokenEntry) error {
	if tx.postgres {
		return nil
	}
	rows := make([][]any, len(entries))
	for i, entry := range entries {
		rows[i] = []any{hex.EncodeToString(entry.prefix[:]), entry.device, addedIn}
	}
	return tx.insertRows(ctx, "device_tokens", tokenColumns, rows)
}

// A tokenBuffer holds the entries of an import that device_tokens does not have yet. Only transactions of writeRegistry
// access it. A rollback does not restore it, so an import must end after a failed transaction.
type tokenBuffer struct {
	buckets    [tokenBucketCount][]bufferedEntry
	ids        strings.Builder
	nextBucket int // takeEntries has emptied those below it
}

// A bufferedEntry has no pointers, which each garbage collection would have to follow.
type bufferedEntry struct {
	prefix         hashPrefix
	idStart, idEnd int // in tokenBuffer.ids
}

func (b *tokenBuffer) getID(entry bufferedEntry) string {
	return b.ids.String()[entry.idStart:entry.idEnd]
}

func (b *tokenBuffer) addEntries(entries []tokenEntry) {
	for _, entry := range entries {
		index := entry.prefix.getBucketIndex()
		idStart := b.ids.Len()
		b.ids.WriteString(entry.device)
		b.buckets[index] = append(b.buckets[index], bufferedEntry{entry.prefix, idStart, b.ids.Len()})
	}
}

// findCandidateIDs returns the devices whose token may have hash. b may be nil.
func (b *tokenBuffer) findCandidateIDs(hash auth.Hash) (ids []string) {
	if b == nil {
		return nil
	}
	prefix := getHashPrefix(hash)
	for _, entry := range b.buckets[prefix.getBucketIndex()] {
		if entry.prefix == prefix {
			ids = append(ids, b.getID(entry))
		}
	}
	return ids
}

// takeEntries removes and returns up to maxCount entries in order of bucket. addEntries must not follow it.
func (b *tokenBuffer) takeEntries(maxCount int) (entries []tokenEntry) {
	for len(entries) < maxCount && !b.isDrained() {
		bucket := b.buckets[b.nextBucket]
		count := min(len(bucket), maxCount-len(entries))
		for _, entry := range bucket[:count] {
			entries = append(entries, tokenEntry{entry.prefix, b.getID(entry)})
		}
		b.buckets[b.nextBucket] = bucket[count:]
		if count == len(bucket) {
			b.buckets[b.nextBucket] = nil
			b.nextBucket++
		}
	}
	return entries
}

func (b *tokenBuffer) isDrained() bool { return b.nextBucket == tokenBucketCount }

// IndexStagedTokens implements registry.ImportWriter.
func (w *registryWriter) IndexStagedTokens(ctx context.Context, maxCount int) (isComplete bool, err error) {
	buffer := w.tokenBuffer
	if buffer == nil {
		return true, nil
	}
	if err := w.flush(ctx); err != nil {
		return false, err
	}
	if err := insertTokenEntries(ctx, w.tx, w.importID, buffer.takeEntries(maxCount)); err != nil {
		return false, err
	}
	if buffer.isDrained() {
		w.tokenBuffer = nil
		buffer.ids.Reset()
	}
	return buffer.isDrained(), nil
}

// findTokenBuffer returns nil on PostgreSQL, and once the import of owner has indexed its tokens.
func (s *Store) findTokenBuffer(owner string) *tokenBuffer {
	stored, _ := s.tokenBuffers.Load(owner)
	buffer, _ := stored.(*tokenBuffer)
	if buffer == nil || buffer.isDrained() {
		return nil
	}
	return buffer
}
