package outbox_test

import (
	"testing"
	"time"

	"github.com/twoway/twoway/internal/base/apierror"
	"github.com/twoway/twoway/internal/pgtest"
	"github.com/twoway/twoway/internal/record"
	"github.com/twoway/twoway/rpc"
)

func TestOnlyOwnerSendsAndKeepsOwnershipUntilResultIsStored(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	owner, other := newNode(t, url), newNode(t, url)
	other.isRemoteOwner.Store(true)
	id := other.submitPersistent().ID
	waitUntil(t, "the other node has requested ownership", func() bool { return other.acquireCount.Load() > 0 })
	owner.connect()
	command := owner.receiveCommand()
	if owner.ownershipCount.Load() == 0 || !other.outbox.HasOpenCommands(device) {
		t.Error("expected the owner to hold the ownership, and the command to be open")
	}
	owner.sendReply(command)
	waitUntil(t, "the ownership is released", func() bool { return owner.ownershipCount.Load() == 0 })
	if other.outbox.HasOpenCommands(device) {
		t.Error("the ownership was released before the result was stored")
	}
	other.waitForState(id, record.Succeeded)
}

func TestReplyOverridesExpiryOfOrphanedAttempt(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	slow, leader := newNode(t, url), newNode(t, url)
	leader.isLeader.Store(true)
	id := slow.submitPersistent().ID
	command := slow.receiveCommand()
	r := leader.waitForState(id, record.Failed)
	if r.Delivery != rpc.Sent {
		t.Errorf("the delivery is %s, expected sent", r.Delivery)
	}
	slow.sendReply(command)
	r = leader.waitForState(id, record.Succeeded)
	if string(r.Body) != "done" || !r.Late {
		t.Errorf("got %+v", r)
	}
}

func TestUnconfirmedCommandCommitNeverReportsNotSent(t *testing.T) {
	t.Parallel()
	proxy := pgtest.Start(t).Proxy()
	n := newNode(t, proxy.URL())
	for _, fault := range []pgtest.Fault{{}, {Commits: true}, {Commits: true, StaysDown: true}} {
		proxy.BreakNextCommit(fault)
		result := n.submitPersistent()
		isConfirmed := fault.Commits && !fault.StaysDown
		if isConfirmed != (result.Err == nil) || (!isConfirmed && result.Delivery != rpc.Sent) {
			t.Errorf("%+v: got %v, %s", fault, result.Err, result.Delivery)
		}
		proxy.Restore()
		if fault.Commits {
			n.sendReply(n.receiveCommand())
			n.waitForState(result.ID, record.Succeeded)
		}
	}
}

func TestUnconfirmedAttemptCommitIsRetriedOnce(t *testing.T) {
	t.Parallel()
	proxy := pgtest.Start(t).Proxy()
	for _, commits := range []bool{true, false} {
		n := newNode(t, proxy.URL())
		n.isOffline.Store(true)
		id := n.submitPersistent().ID
		proxy.BreakNextCommit(pgtest.Fault{Commits: commits})
		n.connect()
		n.sendReply(n.receiveCommand())
		r := n.waitForState(id, record.Succeeded)
		if r.Attempts != 1 {
			t.Errorf("the record has %d attempts, expected 1", r.Attempts)
		}
	}
}

func TestRepliesAndQueueSurviveDatabaseRestart(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	n := newNode(t, server.URL())
	keyed := n.submit("on", record.DeliveryOptions{IdempotencyKey: "k"})
	first := n.receiveCommand()
	second := n.submitPersistent().ID
	server.Kill()
	n.sendReply(first)
	result := receiveWithTimeout(t, keyed)
	if result.Err != nil {
		t.Error(result.Err)
	}
	server.Restart()
	n.sendReply(n.receiveCommand())
	n.waitForState(first.ID, record.Succeeded)
	n.waitForState(second, record.Succeeded)
}

func TestUnconfirmedKeyClaimIsReleased(t *testing.T) {
	t.Parallel()
	proxy := pgtest.Start(t).Proxy()
	n := newNode(t, proxy.URL())
	options := record.DeliveryOptions{IdempotencyKey: "k"}
	proxy.BreakNextCommit(pgtest.Fault{Commits: true, StaysDown: true})
	result := receiveWithTimeout(t, n.submit("on", options))
	proxy.Restore()
	r := n.waitForState(result.ID, record.Failed)
	if r.Delivery != rpc.NotSent || result.Delivery != rpc.NotSent {
		t.Fatalf("the result has delivery %s and the record %s, expected not_sent", result.Delivery, r.Delivery)
	}
	again := n.submit("on", options)
	n.sendReply(n.receiveCommand())
	result = receiveWithTimeout(t, again)
	if result.Err != nil {
		t.Error(result.Err)
	}
}

func TestKeyConflictSendsOnlyTheFirstRequest(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	winner, loser := newNode(t, url), newNode(t, url)
	for _, method := range []string{"on", "off"} {
		options := record.DeliveryOptions{IdempotencyKey: method}
		loser.isOffline.Store(true)
		lost := loser.submit(method, options)
		loser.waitForWaitingCount(1)
		won := winner.submit("on", options)
		winner.sendReply(winner.receiveCommand())
		receiveWithTimeout(t, won)
		loser.connect()
		result := receiveWithTimeout(t, lost)
		if method == "on" && (!result.Replayed || string(result.Body) != "done") {
			t.Errorf("the same request got %+v", result.Record)
		}
		if method == "off" && (result.Err == nil || result.Err.Code != apierror.Conflict) {
			t.Errorf("another request got %+v", result.Record)
		}
	}
}

func TestOneKeyOnTwoNodesStoresOneCommand(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	a, b := newNode(t, url), newNode(t, url)
	a.isOffline.Store(true)
	b.isOffline.Store(true)
	for range 30 {
		options := record.DeliveryOptions{IdempotencyKey: rpc.NewID(), Persistent: true}
		fromA, fromB := a.submit("on", options), b.submit("on", options)
		first := receiveWithTimeout(t, fromA)
		second := receiveWithTimeout(t, fromB)
		if first.ID != second.ID || first.Err != nil || first.Replayed == second.Replayed {
			t.Fatalf("got %+v and %+v", first.Record, second.Record)
		}
	}
	if a.acquireCount.Load()+b.acquireCount.Load() > 0 {
		t.Error("ownership was requested for an unreachable device")
	}
}

func TestRelayedCommandIsNotOvertakenAfterReconnect(t *testing.T) {
	t.Parallel()
	n := newSQLiteNode(t)
	first := n.submitPersistent()
	relayed := receiveWithTimeout(t, n.sent)
	relayed.Journal.(rpc.RelayObserver).NotifyRelayed()
	relayed.Reporter.TryBeginWrite()
	second := n.submitPersistent()
	n.reconnectCount.Add(1)
	n.connect()
	select {
	case command := <-n.sent:
		t.Fatalf("%s was sent before the other node had reported on %s", command.ID, first.ID)
	case <-time.After(200 * time.Millisecond):
	}
	relayed.Reporter.Reject(rpc.NewLinkClosedError("the device disconnected"))
	for _, expected := range []string{first.ID, second.ID} {
		command := n.receiveCommand()
		if command.ID != expected {
			t.Fatalf("%s was sent, expected %s", command.ID, expected)
		}
		n.sendReply(command)
	}
}
