// Command bench reproduces the measurements in docs/performance.md. It needs Linux and two cores. From the repository's
// root:
//
//	go -C bench run .                      everything
//	go -C bench run . -rounds 1 qos1 wide  some parts
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// suites holds the `go test` arguments of the benchmarks that use the tests' fixtures.
var suites = map[string][]string{
	"wide":     {"./e2e", "-run", "^$", "-bench", ".", "-benchtime", "1x"},
	"inner":    {"./internal/record", "./mqttbridge/remote", "-run", "^$", "-bench", ".", "-p", "1"},
	"overload": {"./e2e", "-run", "^TestOverload", "-v", "-parallel", "1", "-full"},
}

func main() {
	log.SetFlags(0)
	var c comparison
	flag.IntVar(&c.rounds, "rounds", 5, "rounds of the comparison, whose medians are printed")
	only := flag.String("only", "", "compare only these, such as gateway,nats")
	plotPath := flag.String("plot", "", "draw the comparison into this SVG file")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, &c, flag.Args(), *only, *plotPath)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context, c *comparison, parts []string, only, plotPath string) (err error) {
	var all []string
	for _, s := range scenarios {
		all = append(all, s.name)
	}
	all = append(all, "wide", "inner", "overload")
	if len(parts) == 0 {
		parts = all
	}
	for _, part := range parts {
		if !slices.Contains(all, part) {
			return fmt.Errorf("there is no part %q; there are %s", part, strings.Join(all, ", "))
		}
	}
	if c.targets, err = selectTargets(only); err != nil {
		return err
	}
	isExcluded := func(s scenario) bool { return !slices.Contains(parts, s.name) }
	c.scenarios = slices.DeleteFunc(slices.Clone(scenarios), isExcluded)
	if len(c.scenarios) > 0 {
		if err := c.run(ctx, plotPath); err != nil {
			return err
		}
	}
	for _, part := range parts {
		if args := suites[part]; args != nil {
			command := newGoCommand(ctx, "..", append([]string{"test", "-timeout", "1h"}, args...)...)
			if err := command.Run(); err != nil {
				return err
			}
		}
	}
	return nil
}

func newGoCommand(ctx context.Context, directory string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "go", args...)
	command.Dir = directory
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command
}
