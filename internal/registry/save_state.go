package registry

import (
	"crypto/sha256"
	"strings"
)

// SaveResult reports what a change did, or would do.
type SaveResult struct {
	SaveSummary
	Tokens map[string]string // the generated ones, by device id
}

// saveState is what a save accumulates over its transactions. What it keeps for every device has no pointers, which
// each garbage collection during a large import would have to follow.
type saveState struct {
	summary            SaveSummary
	prefixes           prefixIndex // its base is Devices.prefixes
	seenIDs            map[idDigest]struct{}
	generatedTokens    strings.Builder // for each: the token, a space, the device's id and a NUL
	discardedTokenIDs  []string        // the devices whose generated token a concurrent change has revoked
	isSecretKeyChecked bool            // SAS keys may be encrypted with this node's secret key
}

// An idDigest is the start of the SHA-256 of a device's id.
type idDigest [16]byte

func (d *Devices) newSaveState() *saveState {
	return &saveState{prefixes: newPrefixIndex(&d.prefixes), seenIDs: map[idDigest]struct{}{}}
}

// markSeen reports whether this is its first call for id.
func (s *saveState) markSeen(id string) (isFirst bool) {
	hash := sha256.Sum256([]byte(id))
	previousCount := len(s.seenIDs)
	s.seenIDs[idDigest(hash[:])] = struct{}{}
	return len(s.seenIDs) > previousCount
}

// addGeneratedToken requires that id has passed CheckID.
func (s *saveState) addGeneratedToken(id, token string) {
	s.summary.GeneratedTokens++
	s.generatedTokens.WriteString(token + " " + id + "\x00")
}

func (s *saveState) discardGeneratedToken(id string) {
	s.discardedTokenIDs = append(s.discardedTokenIDs, id)
}

// buildResult omits the tokens of a dry run.
func (s *saveState) buildResult(isDryRun bool) SaveResult {
	var records string
	if !isDryRun {
		records = s.generatedTokens.String()
	}
	tokens := make(map[string]string, strings.Count(records, "\x00"))
	for record := range strings.SplitSeq(records, "\x00") {
		if token, id, isRecord := strings.Cut(record, " "); isRecord {
			tokens[id] = token
		}
	}
	for _, id := range s.discardedTokenIDs {
		delete(tokens, id)
	}
	return SaveResult{SaveSummary: s.summary, Tokens: tokens}
}
