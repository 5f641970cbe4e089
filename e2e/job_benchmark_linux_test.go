package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// BenchmarkJobThroughput runs a job for 15,000 connected devices, and the same command as a batch with a key.
func BenchmarkJobThroughput(b *testing.B) {
	const deviceCount = 15_000
	g := startGateway(b, "")
	g.connectReplyingSite("field", deviceCount)
	var jobTime, batchTime time.Duration
	var jobCPU float64
	for b.Loop() {
		startedAt := time.Now()
		cpuBefore := g.cpuMicroseconds()
		job := g.startSiteJob("field", `"timeout":"1m"`)
		g.get(job+"?wait=1m").assertStatus(http.StatusOK, "state", "succeeded")
		jobTime += time.Since(startedAt)
		jobCPU += g.cpuMicroseconds() - cpuBefore

		startedAt = time.Now()
		g.post("/batch", `{"labels":{"site":"field"},"method":"set"}`, idempotencyKeyHeader, job).checkStatus(http.StatusOK)
		batchTime += time.Since(startedAt)
	}
	commandCount := float64(b.N * deviceCount)
	b.ReportMetric(commandCount/jobTime.Seconds(), "commands/s")
	b.ReportMetric(jobCPU/commandCount, "cpu-µs/command")
	b.ReportMetric(commandCount/batchTime.Seconds(), "keyed-batch-commands/s")
}

// BenchmarkJobForSleepingFleet measures a job for 1,000,000 devices, of which 100 are online.
func BenchmarkJobForSleepingFleet(b *testing.B) {
	const offlineCount, onlineCount = 999_900, 100
	const settleTime, idleTime = 10 * time.Second, 10 * time.Second
	for b.Loop() {
		g := startGateway(b, "")
		var file strings.Builder
		file.WriteString("id,label.site\n")
		for i := range offlineCount {
			fmt.Fprintf(&file, "%s,field\n", formatImportedID(i))
		}
		g.post("/devices", file.String()).assertStatus(http.StatusOK)
		g.stop()
		g = g.restart()
		g.connectReplyingSite("field", onlineCount)
		time.Sleep(settleTime)
		memoryBefore := g.readMemoryMiB("VmRSS")

		startedAt := time.Now()
		creation := g.postAsync("/jobs", `{"labels":{"site":"field"},"method":"set"}`)
		var slowestWrite time.Duration
		for i := 0; !creation.isDone(); i++ {
			writeStartedAt := time.Now()
			g.post("/twoway/field-0", ordinaryCall, idempotencyKeyHeader, fmt.Sprint(i)).assertStatus(http.StatusOK)
			slowestWrite = max(slowestWrite, time.Since(writeStartedAt))
			time.Sleep(20 * time.Millisecond) // sets the rate of the load
		}
		b.ReportMetric(time.Since(startedAt).Seconds(), "accept-s")
		b.ReportMetric(slowestWrite.Seconds()*1000, "slowest-keyed-call-ms")
		job := "/jobs/" + creation.wait().assertStatus(http.StatusCreated, "counts.total", "1000000").getField("id")
		g.waitForField(job, "counts.succeeded", fmt.Sprint(onlineCount))
		b.ReportMetric(time.Since(startedAt).Seconds(), "online-done-s")

		time.Sleep(settleTime)
		cpuBefore := g.cpuMicroseconds()
		time.Sleep(idleTime)
		b.ReportMetric((g.cpuMicroseconds()-cpuBefore)/1000/idleTime.Seconds(), "idle-cpu-ms/s")
		b.ReportMetric(g.readMemoryMiB("VmRSS")-memoryBefore, "added-MiB")
		b.ReportMetric(g.readMemoryMiB("VmHWM")-memoryBefore, "added-peak-MiB")
		startedAt = time.Now()
		g.get(job).assertStatus(http.StatusOK)
		b.ReportMetric(time.Since(startedAt).Seconds()*1000, "get-ms")
		startedAt = time.Now()
		g.post(job+"/cancel", "").assertStatus(http.StatusOK)
		b.ReportMetric(time.Since(startedAt).Seconds()*1000, "cancel-ms")
	}
}
