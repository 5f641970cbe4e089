package e2e

import (
	"fmt"
	"net/http"

	"github.com/twoway/twoway/e2e/checker"
)

const provisionerKeyName = "factory"

// enrollDeviceTwice has a provisioner key create one device with two concurrent requests, which may reach two nodes.
func enrollDeviceTwice(c *recordingClient) {
	enrollment := checker.Enrollment{Device: fmt.Sprint("enrolled-", c.number)}
	responsesByClaim := map[string]chan *apiResponse{}
	for _, claim := range []string{"first", "second"} {
		provisioner := c.chooseGateway(c.random).withAPIKey(c.keys.findSecret(provisionerKeyName))
		body := fmt.Sprintf(`{"id":%q,"labels":{"claim":%q}}`, enrollment.Device, claim)
		responses := make(chan *apiResponse, 1)
		responsesByClaim[claim] = responses
		go func() { responses <- provisioner.send(http.MethodPost, "/devices", body) }()
	}
	for claim, responses := range responsesByClaim {
		if response := <-responses; response.status == http.StatusOK {
			enrollment.AcceptedClaims = append(enrollment.AcceptedClaims, claim)
		}
	}
	appendEvent(c.robustnessRun, &c.history.Enrollments, enrollment)
}

// readFinalEnrollments adds the stored claim of each enrollment to the history.
func (r *robustnessRun) readFinalEnrollments() {
	client := r.newClient(0)
	enrollments := r.copyHistory().Enrollments
	for index := range enrollments { // the traffic has stopped, so no other goroutine uses the elements
		device := client.sendAdminRequest(http.MethodGet, "/devices/"+enrollments[index].Device, "")
		enrollments[index].StoredClaim = device.getField("labels.claim")
	}
}
