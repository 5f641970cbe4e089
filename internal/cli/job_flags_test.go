package cli

import (
	"testing"
	"time"

	"github.com/twoway/twoway/client"
)

func FuzzStageRoundTrip(f *testing.F) {
	for _, text := range []string{"20:10m", "0.5%", "5:manual", "0", "NaN%", "1:", "1,5%"} {
		f.Add(text)
	}
	deps := &Dependencies{ParseDuration: func(text string) (time.Duration, error) {
		pause, err := time.ParseDuration(text)
		return pause.Abs(), err
	}}
	f.Fuzz(func(t *testing.T, text string) {
		stage, err := deps.parseStage(text)
		if err != nil {
			return
		}
		formatted := formatStages([]client.JobStage{stage})
		reparsed, err := deps.parseStage(formatted)
		if err != nil || reparsed != stage || (stage.Count > 0) == (stage.Percent > 0) {
			t.Fatalf("%q is %+v, and its text %q is %+v (%v)", text, stage, formatted, reparsed, err)
		}
	})
}
