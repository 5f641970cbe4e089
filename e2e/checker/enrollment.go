package checker

import "fmt"

// Enrollment is a set of concurrent requests of a provisioner key for one new device. Each has its own claim, a label.
type Enrollment struct {
	Device         string
	AcceptedClaims []string // of the requests that got status 200
	StoredClaim    string   // after the traffic has stopped; empty if the device does not exist
}

// checkEnrollments requires that an accepted enrollment is durable, and that no other one replaces its device.
func checkEnrollments(x *index, report reportFunc) {
	for _, enrollment := range x.Enrollments {
		for _, claim := range enrollment.AcceptedClaims {
			if claim != enrollment.StoredClaim {
				report(fmt.Sprintf("%s was enrolled with the claim %q, but has %q",
					enrollment.Device, claim, enrollment.StoredClaim))
			}
		}
	}
}
