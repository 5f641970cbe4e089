package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/twoway/twoway/e2e/checker"
)

const maxPrintedViolationsPerRule = 2

// drainQueues waits until each persistent command has had its attempts. The checker reports those that are left.
func (r *robustnessRun) drainQueues() {
	r.draining.Store(true)
	client := r.newClient(0)
	nextReconnect := time.Now()
	for deadline := time.Now().Add(testTimeout); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		queued := client.sendAdminRequest(http.MethodGet, "/calls?state=queued&limit=1", "").assertStatus(http.StatusOK)
		running := client.sendAdminRequest(http.MethodGet, "/calls?state=running&limit=1000", "").assertStatus(http.StatusOK)
		deviceIDs := r.findDevicesAwaitingResend(gjson.Get(running.body, "calls").Array())
		if queued.getField("calls.#") == "0" && len(deviceIDs) == 0 {
			return
		}
		if time.Now().After(nextReconnect) {
			nextReconnect = time.Now().Add(3 * time.Second)
			for _, d := range r.devices {
				if slices.Contains(deviceIDs, d.id) {
					d.disconnect() // a resend waits for the next connection
				}
			}
		}
	}
}

// findDevicesAwaitingResend returns the devices of the records that have retries left and have not arrived.
func (r *robustnessRun) findDevicesAwaitingResend(records []gjson.Result) (deviceIDs []string) {
	settled := map[string]bool{} // by command name
	history := r.copyHistory()
	for _, receipt := range history.Receipts {
		settled[receipt.Command] = true
	}
	for _, request := range history.Requests {
		settled[request.Command] = settled[request.Command] || request.Kind == checker.Cancel
	}
	for _, record := range records {
		hasRetriesLeft := record.Get("attempts").Int() <= record.Get("retries").Int()
		if hasRetriesLeft && !settled[commandNamePattern.FindString(record.Get("[method,params]").Raw)] {
			deviceIDs = append(deviceIDs, record.Get("device").Str)
		}
	}
	return deviceIDs
}

// readFinalRecords reads the record of each keyed or persistent command that may have been sent.
func (r *robustnessRun) readFinalRecords() {
	callsByCommand := map[string]checker.Request{}
	for _, request := range r.copyHistory().Requests {
		command := r.findCommand(request.Command)
		isStored := request.Kind == checker.Call && (command.Keyed || command.Persistent)
		wasAccepted := callsByCommand[command.Name].Status/100 == 2
		mayBeSent := request.Status/100 == 2 || request.Delivery != "not_sent"
		if isStored && mayBeSent && !wasAccepted && request.TransactionID != "" {
			callsByCommand[command.Name] = request
		}
	}
	var readers errgroup.Group
	readers.SetLimit(8)
	for name, call := range callsByCommand {
		readers.Go(func() error {
			client := r.newClient(0)
			start := r.now()
			response := client.sendAdminRequest(http.MethodGet, "/calls/"+call.TransactionID, "")
			request := checker.Request{Key: adminKeyName, Start: start, End: r.now(), Status: response.status}
			client.recordRequest(checker.FinalRead, name, request, gjson.Parse(response.body))
			return nil
		})
	}
	_ = readers.Wait()
}

// buildMinimumCounts returns how often each outcome of checker.CountOutcomes must occur for a run to be meaningful.
func (r *robustnessRun) buildMinimumCounts() map[string]int {
	if *robustnessFaults != "" {
		return map[string]int{"two-way succeeded": 100} // the run is too short for the rare outcomes
	}
	counts := map[string]int{
		"two-way succeeded": 100, "one-way succeeded": 30, "keyed succeeded": 30, "persistent succeeded": 20,
		"batched succeeded": 20, "waitForDevice succeeded": 3, "best-effort succeeded": 1,
		"replayed": 20, "skipped": 1, "cancelled": 3, "not_sent": 20, "timed out": 5, "no response": 10,
		"unauthorized": 3, "forbidden": 3, "delete device": 1, "revoke key": 1,
		"device limit reached": 2, "control call succeeded": 5,
		"deferred succeeded": 3, "replaced": 3, "binary succeeded": 5, "progress": 3, "handler result": 3,
		"job target succeeded": 10, "job target skipped": 1, "job stopped": 1,
		"rotate key": 1, "relabel": 1, "enrolled": 1, "disable device": 1, "user's call succeeded": 5,
	}
	if !r.isClustered() { // nodes take ids in blocks and lease permits, so in a cluster both depend on chance
		counts["correlation id reused"] = 1
		counts["global limit reached"] = 1
	}
	if !r.externalBroker {
		counts["published by an application"] = 10
	}
	return counts
}

func (r *robustnessRun) checkHistory() {
	history := r.copyHistory()
	countsByRule := map[string]int{}
	var report string
	for _, violation := range checker.Check(history) {
		countsByRule[violation.Rule]++
		report += fmt.Sprintf("%s: %s\n", violation.Rule, violation.Description)
		if countsByRule[violation.Rule] > maxPrintedViolationsPerRule {
			continue
		}
		timeline := ""
		if len(violation.Commands) > 0 {
			timeline = checker.FormatTimeline(history, violation.Commands...)
		}
		r.t.Errorf("violation of %q: %s\n%s", violation.Rule, violation.Description, timeline)
	}
	r.violationReport = report
	if len(countsByRule) > 0 {
		r.t.Logf("violations by rule: %v", countsByRule)
	}
	counts := checker.CountOutcomes(history)
	r.t.Logf("seed %d: %d commands, %d faults, outcomes %v", r.seed, len(history.Commands), len(history.Faults), counts)
	peaksByFlood := map[string]int{}
	for _, peak := range history.MemoryPeaks {
		peaksByFlood[peak.Flood] = max(peaksByFlood[peak.Flood], peak.PeakMiB)
	}
	r.t.Logf("peak RSS in MiB: %v", peaksByFlood)
	for outcome, minimum := range r.buildMinimumCounts() {
		if counts[outcome] < minimum {
			r.t.Errorf("vacuous run: %q occurred %d times, expected at least %d", outcome, counts[outcome], minimum)
		}
	}
}

// reportFailure saves the history and the logs of a failed run, and prints the command that repeats it.
func (r *robustnessRun) reportFailure() {
	if !r.t.Failed() {
		return
	}
	files := map[string]string{
		"history.txt":    checker.FormatTimeline(r.copyHistory()),
		"violations.txt": r.violationReport,
	}
	for index, p := range r.processes {
		files[fmt.Sprintf("%02d-%s.log", index, filepath.Base(p.cmd.Path))] = p.getOutput()
	}
	directory := must(os.MkdirTemp("", fmt.Sprintf("twoway-robustness-%s-%d-", r.name, r.seed)))
	for name, content := range files {
		err := os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600)
		if err != nil {
			r.t.Error(err)
		}
	}
	command := fmt.Sprintf("go test ./e2e -run 'TestRobustness//%s' -robustness.seed %d", r.name, r.seed)
	if *robustnessFaults != "" {
		command += fmt.Sprintf(" -robustness.faults '%s'", *robustnessFaults)
	}
	if *prebuiltBinary != "" {
		command += " -gateway " + *prebuiltBinary
	}
	if isRaceEnabled() {
		command += " -race"
	}
	r.t.Logf("seed %d failed; the history and the logs are in %s; repeat it with:\n%s", r.seed, directory, command)
}
