package remote

// maxProgressLosses is how many connections in a row the broker may close at a request with progress filters, as some
// do for a filter that their ACL denies, before the gateway omits those filters.
const maxProgressLosses = 3

// subscribesToProgress requires t.subscribeMu.
func (t *Transport) subscribesToProgress() bool { return t.progressLossCount < maxProgressLosses }

// countProgressLoss takes the result of subscribing to a set of filters. It requires t.subscribeMu.
func (t *Transport) countProgressLoss(c *connection, hasProgressFilter bool, err error) {
	switch isClosed := c.isClosedByBroker(err); {
	case isClosed && hasProgressFilter:
		t.progressLossCount++
		if !t.subscribesToProgress() {
			t.log.Warn("the broker closes the connection at the subscription to progress messages, so they are not "+
				"received; allow their topics in its ACL, and restart the gateway", "broker", t.address)
		}
	case isClosed, hasProgressFilter: // the progress filters were not the cause, or the broker has responded to them
		t.progressLossCount = 0
	}
}
