package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/twoway/twoway/e2e/checker"
)

// A trafficOperation is one action of a user. Each runs in its own goroutine, with its own random generator.
type trafficOperation struct {
	name string
	run  func(*recordingClient)
}

var trafficOperations = []weighted[trafficOperation]{
	{80, trafficOperation{"call", runCall}},
	{20, trafficOperation{"call on an irregular connection", runCallOnIrregularConnection}},
	{15, trafficOperation{"call sequence", runCallSequence}},
	{50, trafficOperation{"keyed call", runKeyedCall}},
	{15, trafficOperation{"waitForDevice call", runWaitingCall}},
	{40, trafficOperation{"persistent command", runPersistentCommand}},
	{10, trafficOperation{"replaceable commands", runReplaceableCommands}},
	{15, trafficOperation{"streamed call", runStreamedCall}},
	{20, trafficOperation{"direct method", runDirectMethod}},
	{15, trafficOperation{"call from a device", invokeHandler}},
	{10, trafficOperation{"batch", runBatch}},
	{3, trafficOperation{"job", runJob}},
	{15, trafficOperation{"repeat", repeatEarlierCall}},
	{25, trafficOperation{"cancel", cancelListedCall}},
	{10, trafficOperation{"list", listRecentCalls}},
	{4, trafficOperation{"application publish", publishAsApplication}},
	{2, trafficOperation{"cancel by device", cancelDeviceCalls}},
	{2, trafficOperation{"delete device", recreateDevice}},
	{2, trafficOperation{"disable device", disableDevice}},
	{3, trafficOperation{"enroll device", enrollDeviceTwice}},
	{2, trafficOperation{"revoke key", revokeTemporaryKey}},
	{2, trafficOperation{"rotate key", rotateCallerKey}},
	{4, trafficOperation{"rotate token", rotateDeviceToken}},
	{1, trafficOperation{"relabel device", relabelDevice}},
}

const maxConcurrentOperations = 64

func (r *robustnessRun) startTraffic() (stop func()) {
	workers, ctx, stop := startWorkers()
	pacer := newTrafficPacer()
	slots := semaphore.NewWeighted(maxConcurrentOperations)
	workers.Go(func() {
		for number := int64(1); ; number++ {
			err := slots.Acquire(ctx, 1)
			if err != nil {
				return
			}
			client := r.newClient(number)
			operation := chooseWeighted(client.random, trafficOperations)
			workers.Go(func() {
				defer slots.Release(1)
				if hook := r.operationHook.Load(); hook != nil {
					(*hook)(operation.name)
				}
				operation.run(client)
			})
			pacer.waitForNextOperation()
		}
	})
	return stop
}

// newOrdinaryCommand returns a one-way or two-way command for a random device.
func (c *recordingClient) newOrdinaryCommand() *plannedCommand {
	command := c.newCommand(c.chooseDevice())
	command.OneWay = choosePercent(c.random, 25)
	return command
}

// makePersistent chooses a timeout that either expires during the run or outlasts it.
func (c *recordingClient) makePersistent(command *plannedCommand) {
	command.Persistent = true
	command.Retries = chooseElement(c.random, []int{0, 0, 1, 3})
	if choosePercent(c.random, 10) && command.Retries > 0 {
		command.behavior = withholdPuback
	}
	command.Timeout = time.Hour
	if choosePercent(c.random, 25) || command.BestEffort { // a best-effort device drains a backlog slowly
		command.Timeout = shortPersistentTimeout
	}
	if choosePercent(c.random, 20) {
		c.deferCommand(command, chooseDuration(c.random, 0, 3*time.Second))
	}
}

func (c *recordingClient) deferCommand(command *plannedCommand, delay time.Duration) {
	command.NotBefore = c.now() + delay
	command.notBeforeTime = c.startTime.Add(command.NotBefore)
}

// runReplaceableCommands sends several setpoints to one device, with a replaceKey that other operations use too.
func runReplaceableCommands(c *recordingClient) {
	d := c.chooseDevice()
	keyName := c.keys.chooseName(c.random)
	replaceKey := chooseElement(c.random, []string{"target", "mode"})
	for range 2 + c.random.IntN(2) {
		command := c.newCommand(d)
		command.Key = keyName
		command.Keyed = choosePercent(c.random, 50)
		command.ReplaceKey = replaceKey
		c.makePersistent(command)
		c.sendCall(command)
	}
}

func runStreamedCall(c *recordingClient) {
	command := c.newCommand(c.chooseDevice())
	command.Streamed = true
	command.Keyed = choosePercent(c.random, 30)
	c.sendCall(command)
}

func runCall(c *recordingClient) { c.sendCall(c.newOrdinaryCommand()) }

// runCallSequence calls one device several times, each as soon as the previous call has ended.
func runCallSequence(c *recordingClient) {
	d := chooseElement(c.random, c.devices)
	for range 2 + c.random.IntN(3) {
		c.sendCall(c.newCommand(d))
	}
}

// runKeyedCall sends the same call up to three times, concurrently or in sequence.
func runKeyedCall(c *recordingClient) {
	command := c.newOrdinaryCommand()
	command.Keyed = true
	var duplicates sync.WaitGroup
	defer duplicates.Wait()
	if choosePercent(c.random, 30) {
		other := c.fork()
		duplicates.Go(func() { other.sendCall(command) })
	}
	for range 1 + c.random.IntN(2) {
		c.sendCall(command)
	}
}

// runWaitingCall prefers a device that is offline.
func runWaitingCall(c *recordingClient) {
	candidates := []*simulatedDevice{c.chooseDevice()}
	for _, d := range c.devices {
		if d.offline.Load() {
			candidates = append(candidates, d)
		}
	}
	command := c.newCommand(chooseElement(c.random, candidates))
	command.WaitForDevice = true
	command.Keyed = choosePercent(c.random, 25)
	if command.behavior == replyAtOnce && !command.BestEffort {
		command.Timeout = 8 * time.Second // outlasts the delay that a revocation may take
	}
	c.sendCall(command)
}

// runPersistentCommand may cancel the command, and then repeats it if it is keyed.
func runPersistentCommand(c *recordingClient) {
	command := c.newOrdinaryCommand()
	command.Keyed = choosePercent(c.random, 50)
	c.makePersistent(command)
	accepted := c.sendCall(command)
	if choosePercent(c.random, 25) && accepted.Status == http.StatusAccepted {
		time.Sleep(chooseDuration(c.random, 0, 100*time.Millisecond))
		c.sendRecordRequest(checker.Cancel, command.Key, command.Name, accepted.TransactionID)
	}
	if command.Keyed {
		c.sendCall(command)
	}
}

// runBatch calls up to three devices, and repeats the batch if it is keyed.
func runBatch(c *recordingClient) {
	devices := []*simulatedDevice{c.chooseDevice(), c.chooseDevice(), c.chooseDevice()}[:1+c.random.IntN(3)]
	keyName := c.keys.chooseName(c.random)
	keyed := choosePercent(c.random, 60)
	persistent := choosePercent(c.random, 25)
	maxFailures := chooseElement(c.random, []int{0, 0, 1, 2, 3})
	commands := make([]*plannedCommand, 2+c.random.IntN(14))
	for index := range commands {
		command := c.newCommand(chooseElement(c.random, devices))
		command.OneWay = choosePercent(c.random, 20)
		command.Key = keyName
		command.Keyed = keyed
		command.Batch = fmt.Sprint("batch-", c.number)
		command.BatchIndex = index
		command.MaxFailures = maxFailures
		if persistent {
			c.makePersistent(command)
		}
		commands[index] = command
	}
	c.sendBatch(commands)
	if keyed {
		c.sendBatch(commands)
	}
}

// repeatEarlierCall repeats a keyed call of any age, so faults and changes lie between the two requests.
func repeatEarlierCall(c *recordingClient) {
	commands := c.copyHistory().Commands
	earlier := commands[c.random.IntN(len(commands)):]
	index := slices.IndexFunc(earlier, func(command checker.Command) bool {
		return command.Keyed && command.Batch == ""
	})
	if index >= 0 {
		c.sendCall(c.findCommand(earlier[index].Name))
	}
}

func cancelListedCall(c *recordingClient) {
	state := chooseElement(c.random, []string{"queued", "running"})
	entries := c.listRecords(adminKeyName, fmt.Sprintf("limit=3&state=%s&device=%s", state, c.chooseDevice().id))
	if len(entries) > 0 {
		entry := chooseElement(c.random, entries)
		c.sendRecordRequest(checker.Cancel, c.keys.chooseName(c.random), entry.Command, entry.TransactionID)
	}
}

func listRecentCalls(c *recordingClient) { c.listRecords(c.keys.chooseName(c.random), "limit=10") }

// publishAsApplication logs in with an API key, and publishes on a command topic of each device.
func publishAsApplication(c *recordingClient) {
	if c.externalBroker {
		return // the broker's own ACL decides
	}
	keyName := c.keys.chooseName(c.random)
	application := c.connectToBroker(c.random, withUsername("application"), withPassword(c.keys.findSecret(keyName)))
	if application == nil {
		return
	}
	defer application.close()
	wildcards := strings.NewReplacer("+", "switch:0", "#", "Power")
	for _, d := range c.devices {
		command := c.newCommand(d)
		command.Key = keyName
		command.Published = true
		c.registerCommand(command)
		topic := wildcards.Replace(d.expandTopic(chooseElement(c.random, d.firmware.filters)))
		application.publishQoS0(newMessage(topic, "{"+command.formatFields()+"}"))
	}
}

// findDeletableDevice returns the only device whose commands are withdrawn in bulk, which would hide a lost one.
func (r *robustnessRun) findDeletableDevice() *simulatedDevice {
	return r.devices[slices.IndexFunc(r.devices, func(d *simulatedDevice) bool { return d.deletable })]
}

func cancelDeviceCalls(c *recordingClient) {
	d := c.findDeletableDevice()
	acquired := d.deletionMu.TryLock()
	if acquired {
		defer d.deletionMu.Unlock()
		c.applyChange(checker.CancelDevice, d.id, "/calls?device="+d.id)
	}
}

func recreateDevice(c *recordingClient) {
	d := c.findDeletableDevice()
	acquired := d.deletionMu.TryLock()
	if !acquired {
		return
	}
	defer d.deletionMu.Unlock()
	c.applyChange(checker.DeleteDevice, d.id, "/devices/"+d.id)
	time.Sleep(chooseDuration(c.random, 0, 200*time.Millisecond))
	response := c.sendAdminRequest(http.MethodPost, "/devices", d.formatRegistration())
	if response.status != http.StatusOK {
		c.t.Errorf("registering %s again got status %d: %s (%v)", d.id, response.status, response.body, response.err)
	}
}

func revokeTemporaryKey(c *recordingClient) {
	key := checker.Key{Name: fmt.Sprint("temporary-", c.number), Role: "caller"}
	response := c.createKey(key)
	if response.status != http.StatusCreated {
		return // an attempt without a response has created the key, so its secret is unknown
	}
	name := c.keys.replaceTemporaryKey(key.Name)
	c.applyChange(checker.RevokeKey, name, "/keys/"+name)
}
