package cli

import (
	"github.com/twoway/twoway/client"
)

// newEndpointArguments are the arguments of `webhooks add` and `handlers add`.
type newEndpointArguments struct {
	Name string `arg:""`
	URL  string `arg:"" name:"endpoint-url" help:"The http or https URL that the gateway posts to."`
}

// endpointChangeArguments are the arguments of `webhooks set` and `handlers set`.
type endpointChangeArguments struct {
	Name string `arg:""`
	URL  string `arg:"" optional:"" name:"endpoint-url" help:"A new URL."`
}

// endpointRotationArguments are the arguments of `webhooks rotate` and `handlers rotate`.
type endpointRotationArguments struct {
	Name  string   `arg:""`
	Grace duration `placeholder:"TIME" help:"How long requests are also signed with the old secret, such as 1h."`
}

var errNoChange = newUsageErrorf("nothing to change; give a new URL or a flag")

func (s *Session) printEndpointSecret(e client.Endpoint) error {
	return s.printSecret("signing secret", e.Secret, map[string]string{"name": e.Name, "id": e.ID, "secret": e.Secret})
}

func (t *table) addEndpointFields(e client.Endpoint) {
	t.addField("name", e.Name)
	t.addField("url", e.URL)
	t.addField("created", formatTime(e.CreatedAt))
	t.addField("grace ends", formatTime(e.GraceEndsAt))
	t.addField("secret error", e.SecretError)
}

// printTestResult returns an error if the test request has failed.
func (s *Session) printTestResult(result *client.TestResult, err error) error {
	if err != nil {
		return err
	}
	err = printValue(s, result, func(t *table) {
		t.addField("status", formatNonZero(result.Status))
		t.addField("duration", result.Duration.String())
		t.addField("body", formatExcerpt([]byte(result.Body)))
	})
	if err == nil && !result.OK {
		return newExitError(exitFailure, "%s", result.Error)
	}
	return err
}
