package asynchttp

import (
	"bytes"
	"hash/maphash"
	"net/http"
	"net/url"
	"sync/atomic"
)

// headerCacheSize bounds the cache at a few MiB, as a header has at most readBufferSize bytes.
const headerCacheSize = 256

// A headerCache holds what http.ReadRequest has made of recent headers. A client's requests mostly differ only in their
// target, and parsing the rest is over a tenth of a call's time outside the kernel.
type headerCache [headerCacheSize]headerSlot

type headerSlot struct {
	entry atomic.Pointer[parsedHeader]
	// lastMissHash admits a header only when it is repeated, so that unique ones are not copied and evict nothing.
	lastMissHash atomic.Uint64
}

// A parsedHeader is immutable.
type parsedHeader struct {
	text    string       // from the end of the target
	request http.Request // without the target and the body
}

// A headerKey is a request's header, divided at the end of its target.
type headerKey struct {
	target, text []byte
	hash         uint64 // of text
}

var headerSeed = maphash.MakeSeed()

// newHeaderKey takes a header that starts with postPrefix.
func newHeaderKey(header []byte) headerKey {
	target, text, _ := bytes.Cut(header[len(postPrefix):], []byte(" "))
	return headerKey{target: target, text: text, hash: maphash.Bytes(headerSeed, text)}
}

// findRequest returns nil if key.text is not cached, or key.target is invalid. The request has no Body, and shares its
// Header with others.
func (c *headerCache) findRequest(key headerKey) *http.Request {
	entry := c[key.hash%headerCacheSize].entry.Load()
	if entry == nil || entry.text != string(key.text) {
		return nil
	}
	target := string(key.target)
	targetURL, err := url.ParseRequestURI(target) // it rejects a line break
	if err != nil {
		return nil
	}
	request := entry.request
	request.RequestURI = target
	request.URL = targetURL
	return &request
}

// recordMiss returns an entry for addEntry if key is a repeat, and otherwise nil. Call it before http.ReadRequest,
// which changes the case of field names within its buffer.
func (c *headerCache) recordMiss(key headerKey) *parsedHeader {
	previousHash := c[key.hash%headerCacheSize].lastMissHash.Swap(key.hash)
	if previousHash != key.hash {
		return nil
	}
	return &parsedHeader{text: string(key.text)}
}

// addEntry completes entry with the request that has been parsed from key, and stores it.
func (c *headerCache) addEntry(key headerKey, entry *parsedHeader, request *http.Request) {
	entry.request = *request
	entry.request.RequestURI = ""
	entry.request.URL = nil
	entry.request.Body = nil
	c[key.hash%headerCacheSize].entry.Store(entry)
}
