package remote

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twoway/twoway/mqttbridge/topic"
)

// A broker may deliver a message once for each subscription that matches it, as Mosquitto
// does over MQTT 5. Where replies carry no id, the copy would complete the next call. So
// a connection never subscribes to a filter that another of its filters covers.

// rejectedFilters holds the reasonCode of each filter that the broker has rejected.
type rejectedFilters map[string]error

// ensureSubscribed subscribes to filters, or to existing filters that cover them, and returns those that the broker has
// rejected. After an error c must be closed.
func (c *connection) ensureSubscribed(filters []string) (rejected rejectedFilters, err error) {
	slices.SortFunc(filters, compareWiderFirst)
	rejected = rejectedFilters{}
	results := map[string]error{}
	for _, filter := range filters {
		// Repeating a subscription makes the broker replay its retained messages.
		widest := filter
		covers := func(subscribed string) bool { return topic.Covers(subscribed, filter) }
		if i := slices.IndexFunc(c.filters, covers); i >= 0 {
			widest = c.filters[i]
		}
		if _, isRequested := results[widest]; !isRequested {
			results[widest] = c.subscribeReplacing(widest)
		}
		if err := results[widest]; isRejection(err) {
			rejected[filter] = err
		} else if err != nil {
			return nil, err
		}
	}
	// Retained presence follows the SUBACK, and must be handled before a device is presumed online.
	return rejected, c.roundTrip()
}

// subscribeReplacing subscribes to a filter and unsubscribes from those that it covers.
func (c *connection) subscribeReplacing(filter string) error {
	if err := c.requestWithRetry(c.subscribe, filter); err != nil {
		return err
	}
	kept := []string{filter}
	for _, subscribed := range c.filters {
		if !topic.Covers(filter, subscribed) {
			kept = append(kept, subscribed)
		} else if subscribed != filter {
			if err := c.requestWithRetry(c.unsubscribe, subscribed); err != nil {
				return err
			}
		}
	}
	c.filters = kept
	return c.unsubscribeCovered(filter)
}

// removeCoveredFilters returns filters without the filters that another covers.
func removeCoveredFilters(filters []string) (kept []string) {
	slices.SortFunc(filters, compareWiderFirst)
	for _, filter := range filters {
		if !isCoveredBy(kept, filter) {
			kept = append(kept, filter)
		}
	}
	return kept
}

func isCoveredBy(filters []string, narrow string) bool {
	return slices.ContainsFunc(filters, func(wide string) bool { return topic.Covers(wide, narrow) })
}

// unusedTopic has no subscription and no message.
const unusedTopic = "twoway/unused"

// roundTrip returns once the broker has handled everything sent before.
func (c *connection) roundTrip() error { return c.requestWithRetry(c.unsubscribe, unusedTopic) }

// maxRequestAttempts bounds requestWithRetry, for a broker that never acknowledges a request.
const maxRequestAttempts = 3

// requestWithRetry repeats a SUBSCRIBE or UNSUBSCRIBE that has timed out while the broker was sending other packets.
// Mosquitto drops acknowledgements too while a client's queue is full, which a single device can cause.
func (c *connection) requestWithRetry(request func(context.Context, string) error, filter string) error {
	for attempt := 1; ; attempt++ {
		readCount := c.socket.readCount.Load()
		err := c.requestWithTimeout(request, filter)
		isSilent := c.socket.readCount.Load() == readCount
		if !errors.Is(err, context.DeadlineExceeded) || isSilent || attempt == maxRequestAttempts {
			return err
		}
	}
}

func (c *connection) requestWithTimeout(request func(context.Context, string) error, filter string) error {
	ctx, cancel := context.WithTimeout(c.ctx, c.socket.timeout)
	defer cancel()
	return request(ctx, filter)
}

var wildcardsLowest = strings.NewReplacer("#", "\x00", "+", "\x01")

// compareWiderFirst sorts a filter before those that it covers.
func compareWiderFirst(a, b string) int {
	const end = "/\x02" // so that a/# comes before a
	return strings.Compare(wildcardsLowest.Replace(a)+end, wildcardsLowest.Replace(b)+end)
}
