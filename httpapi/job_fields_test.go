package httpapi

import (
	"bytes"
	"testing"

	"github.com/twoway/twoway/httpapi/httpio"
	"github.com/twoway/twoway/internal/jobs"
)

func FuzzJobBody(f *testing.F) {
	api := newTestAPI(f)
	api.Jobs = &jobs.Service{Settings: jobs.DefaultSettings()}
	f.Add([]byte(`{"name":"n","labels":{"floor":2},"method":"set","params":{"n":1.50},"timeout":5000,"deadline":"7d",` +
		`"stages":[{"count":20,"pause":"manual"},{"percent":0.5,"pause":"1h"}],"maxFailurePercent":2.5,"rate":0.1}`))
	f.Add([]byte(`{"devices":["a"],"method":"m","paramsBase64":"","oneway":true,"notBefore":"2027-03-01T06:00:00+01:00"}`))
	f.Add([]byte(`{"stages":[null,[]],"maxFailures":0}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		rc := newTestRequest(api, nil)
		spec, err := rc.decodeJob(body)
		if err != nil {
			assertClientError(t, err)
			return
		}
		if spec.NotBefore.Year() > 9999 {
			return // RFC 3339 has no such year, and the service rejects it
		}
		encoded := httpio.MarshalLine(newJobSpecJSON(spec, true))
		decoded, err := rc.decodeJob(encoded)
		if err != nil {
			t.Fatalf("%s is rejected: %v", encoded, err)
		}
		if reencoded := httpio.MarshalLine(newJobSpecJSON(decoded, true)); !bytes.Equal(reencoded, encoded) {
			t.Fatalf("%s was read as %s", encoded, reencoded)
		}
	})
}
