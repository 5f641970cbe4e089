package client_test

import (
	"context"
	"fmt"
	"time"

	"github.com/twoway/twoway/client"
)

// The job tries one device first, and stops at its first failure.
func ExampleClient_CreateJob() {
	ctx := context.Background()
	gateway := newDemoClient()
	defer gateway.Close()

	job, err := gateway.CreateJob(ctx, client.JobSpec{
		Devices: []string{"lamp-1", "thermostat-1", "valve-1"}, Method: "get",
		Stages:      []client.JobStage{{Count: 1, Pause: client.StagePause(100 * time.Millisecond)}},
		MaxFailures: 1,
	}, "inventory-1")
	if err != nil {
		panic(err)
	}
	job, err = gateway.AwaitJob(ctx, job.ID)
	if err != nil {
		panic(err)
	}
	fmt.Println(job.State, job.StageSizes)

	for result, err := range gateway.JobResults(ctx, job.ID, client.JobResultFilter{}) {
		if err != nil {
			panic(err)
		}
		fmt.Println(result.Device, result.State)
	}
	// Output:
	// succeeded [1 2]
	// lamp-1 succeeded
	// thermostat-1 succeeded
	// valve-1 succeeded
}
