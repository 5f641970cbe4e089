package e2e

import (
	"net/http"
	"testing"
)

func TestRepeatOfACompletedCallOnAnExternalBrokerIsNeitherPostedNorReplayed(t *testing.T) {
	t.Parallel()
	runOnMosquitto(t, "", func(t *testing.T, f *brokerFixture) {
		const statusTopic = "devices/locker/status"
		backend := f.addHandlerBackend()
		f.registerDevices("locker")
		locker := f.connectInvoker("locker")
		locker.publish(locker.newInvocation("1", "checkPin", "1"))
		locker.assertResult("1", "1")
		assertRepeatsFail := func() {
			t.Helper()
			locker.retransmit(locker.newInvocation("1", "checkPin", "1"))
			locker.assertResult("1", formatErrorResult("timeout"))
			locker.publish(locker.newInvocation("1", "checkPin", "1")) // as after a reboot
			locker.assertResult("1", formatErrorResult("timeout"))
		}
		assertRepeatsFail()
		for _, presence := range []string{"offline", "online"} {
			locker.close()
			locker = f.connectInvoker("locker")
			locker.publish(newRetainedMessage(statusTopic, presence))
			f.waitForField("/devices/locker", "presence", presence)
			assertRepeatsFail()
		}
		backend.assertRequestCount(1)
		f.get("/calls?direction=inbound&state=failed").assertStatus(http.StatusOK, "calls.#", "6", "calls.0.delivery", "sent")

		locker.publish(locker.newInvocation("1", "checkPin", "2"))
		locker.assertResult("1", "2")
		locker.publish(locker.newInvocation("2", "checkPin", "1"))
		locker.assertResult("2", "1")
		locker.publishQoS0(locker.newInvocation("1", "checkPin", "1"))
		locker.assertResult("1", "1")
		backend.assertRequestCount(4)
	})
}

func TestNextHolderOfTheInvokeLockDoesNotPostARetransmission(t *testing.T) {
	t.Parallel()
	c := startClusterOnOpenBroker(t, 2)
	g := c.nodes[0]
	backend := g.addHandlerBackend()
	g.registerDevices("locker")
	locker := g.connectInvoker("locker")
	holder := c.waitForInvokeLock()
	locker.publish(locker.newInvocation("1", "checkPin", "1"))
	locker.assertResult("1", "1")
	holder.stop()
	c.waitForInvokeLock()
	locker.retransmit(locker.newInvocation("1", "checkPin", "1"))
	locker.assertResult("1", formatErrorResult("timeout"))
	backend.assertRequestCount(1)
}
