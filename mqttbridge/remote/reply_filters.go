package remote

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/twoway/twoway/mqttbridge/topic"
)

// maxPipelinedRequests is how many SUBSCRIBEs or UNSUBSCRIBEs share a round trip. Each has
// one filter, because brokers differ in how many filters they accept in a packet.
const maxPipelinedRequests = 256

// replyFilters are a connection's subscriptions for single devices. They are separate from its wildcard subscriptions
// because no two devices' topics overlap, so they need not be compared with each other.
type replyFilters struct {
	byDevice     map[string][]string
	refCounts    map[string]int  // by filter; two while a topic passes from one device to another
	isSubscribed map[string]bool // a wildcard subscription may cover the other filters
}

// updateReplyFilters replaces the filters of some devices, and returns those that the broker rejected.
func (c *connection) updateReplyFilters(filtersByDevice map[string][]string) (rejectedFilters, error) {
	state := &c.replyFilters
	var unused []string
	missing := map[string]bool{}
	for id, filters := range filtersByDevice {
		for _, filter := range state.byDevice[id] {
			state.refCounts[filter]--
			if state.refCounts[filter] == 0 {
				delete(state.refCounts, filter)
				unused = append(unused, filter)
			}
		}
		state.byDevice[id] = filters
		if len(filters) == 0 {
			delete(state.byDevice, id)
		}
		for _, filter := range filters {
			state.refCounts[filter]++
			if !state.isSubscribed[filter] && !isCoveredBy(c.filters, filter) {
				missing[filter] = true
			}
		}
	}
	// Unsubscribe first, so that an old filter and a new one never both deliver a reply.
	unused = slices.DeleteFunc(unused, func(filter string) bool { return state.refCounts[filter] > 0 })
	if err := c.unsubscribeFilters(unused); err != nil {
		return nil, err
	}
	rejected, err := c.requestPipelined(c.subscribe, slices.Collect(maps.Keys(missing)))
	for filter := range missing {
		if rejected[filter] == nil {
			state.isSubscribed[filter] = true
		}
	}
	return rejected, err
}

// unsubscribeCovered unsubscribes from the filters that the new filter wide covers.
func (c *connection) unsubscribeCovered(wide string) error {
	var covered []string
	for filter := range c.replyFilters.isSubscribed {
		if topic.Covers(wide, filter) {
			covered = append(covered, filter)
		}
	}
	return c.unsubscribeFilters(covered)
}

func (c *connection) unsubscribeFilters(filters []string) error {
	filters = slices.DeleteFunc(filters, func(filter string) bool { return !c.replyFilters.isSubscribed[filter] })
	_, err := c.requestPipelined(c.unsubscribe, filters)
	for _, filter := range filters {
		delete(c.replyFilters.isSubscribed, filter)
	}
	return err
}

// requestPipelined makes a request for each filter, and returns those that the broker rejected. After an error c
// must be closed.
func (c *connection) requestPipelined(
	request func(context.Context, string) error, filters []string,
) (rejectedFilters, error) {
	rejected := rejectedFilters{}
	var mu sync.Mutex
	all, ctx := errgroup.WithContext(c.ctx)
	all.SetLimit(maxPipelinedRequests)
	for _, filter := range filters {
		all.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			err := c.requestWithRetry(request, filter)
			if !isRejection(err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			rejected[filter] = err
			return nil
		})
	}
	err := all.Wait()
	return rejected, err
}
