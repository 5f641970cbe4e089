package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/twoway/twoway/e2e/checker"
)

// rotateCallerKey replaces the secret that most requests use, so that a keyed call and its repeat may have different
// ones.
func rotateCallerKey(c *recordingClient) {
	acquired := c.keys.rotationMu.TryLock()
	if !acquired {
		return
	}
	defer c.keys.rotationMu.Unlock()
	change := checker.Change{Kind: checker.RotateKey, Target: "caller", Start: c.now()}
	response := c.sendAdminRequest(http.MethodPost, "/keys/caller/rotate", `{"grace":"30s"}`)
	change.End = c.now()
	if response.status == http.StatusBadRequest && strings.Contains(response.body, "grace periods") {
		return // attempts without a response have used up the overlapping secrets
	}
	if response.status != http.StatusOK {
		c.t.Errorf("the rotation got status %d: %s (%v)", response.status, response.body, response.err)
		return
	}
	appendEvent(c.robustnessRun, &c.history.Changes, change)
	c.keys.setSecret("caller", response.getField("key"))
	time.Sleep(minRotationInterval)
}

// minRotationInterval keeps the overlapping grace periods below their limit.
const minRotationInterval = 12 * time.Second

// rotateDeviceToken gives a device that reconnects often a new token. The old one outlasts the run.
func rotateDeviceToken(c *recordingClient) {
	d := chooseElement(c.random, c.devices)
	if c.externalBroker || d.deletable || d.firmware.renewsToken || d.maxUptime == 0 {
		return
	}
	response := c.sendAdminRequest(http.MethodPost, "/devices/"+d.id+"/token", `{"grace":"24h"}`)
	switch {
	case response.status == http.StatusOK:
		d.rotatedToken.Store(new(response.getField("token")))
	case response.status != http.StatusBadRequest || !strings.Contains(response.body, "grace periods"):
		c.t.Errorf("the rotation of a token failed with status %d: %s (%v)", response.status, response.body, response.err)
	}
}

// relabelDevice gives a new key one device through a label, leaves a deferred command, and removes the label.
func relabelDevice(c *recordingClient) {
	d := chooseElement(c.random, c.devices)
	label := fmt.Sprint("owner-", c.number)
	key := checker.Key{Name: label, Role: "caller", Labels: map[string]string{"id": d.id, label: "yes"}}
	if d.deletable || !c.setLabel(d.id, label, `"yes"`) || c.createKey(key).status != http.StatusCreated {
		return
	}
	callWithKey := func(target *simulatedDevice, delay time.Duration) {
		command := c.newCommand(target)
		command.Key = key.Name
		if delay > 0 {
			command.Persistent = true
			command.Timeout = shortPersistentTimeout
			c.deferCommand(command, delay)
		}
		c.sendCall(command)
	}
	callWithKey(d, 0)
	callWithKey(c.chooseDevice(), 0)
	callWithKey(d, 9*time.Second) // beyond the delays that a revocation and a command in transit may take
	change := checker.Change{Kind: checker.Relabel, Target: key.Name, Start: c.now()}
	isRemoved := c.setLabel(d.id, label, "null")
	change.End = c.now()
	if isRemoved {
		appendEvent(c.robustnessRun, &c.history.Changes, change)
	}
}

func (c *recordingClient) setLabel(device, name, valueJSON string) (isSet bool) {
	return c.patchDevice(device, fmt.Sprintf(`{"labels":{%q:%s}}`, name, valueJSON))
}

func (c *recordingClient) patchDevice(device, body string) (isChanged bool) {
	response := c.sendAdminRequest(http.MethodPatch, "/devices/"+device, body)
	if response.status != http.StatusOK {
		c.t.Errorf("PATCH /devices/%s got status %d: %s (%v)", device, response.status, response.body, response.err)
	}
	return response.status == http.StatusOK
}

const disabledDeviceID = "native-disabled"

// disableDevice disables one device for longer than the change and a command may be in transit, and then leaves it
// enabled for a while.
func disableDevice(c *recordingClient) {
	acquired := c.disablingMu.TryLock()
	if !acquired {
		return
	}
	defer c.disablingMu.Unlock()
	change := checker.Change{Kind: checker.DisableDevice, Target: disabledDeviceID, Start: c.now()}
	isDisabled := c.patchDevice(disabledDeviceID, `{"disabled":true}`)
	change.End = c.now()
	time.Sleep(9 * time.Second)
	change.RevertedAt = c.now()
	c.patchDevice(disabledDeviceID, `{"disabled":false}`)
	if isDisabled {
		appendEvent(c.robustnessRun, &c.history.Changes, change)
	}
	time.Sleep(3 * time.Second)
}
