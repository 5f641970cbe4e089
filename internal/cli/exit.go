package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twoway/twoway/client"
)

// The exit codes, as documented in docs/cli.md.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitNotSent     = 3
	exitMayHaveRun  = 4
	exitDeviceError = 5
	exitPartial     = 6

	exitJobFailed    = 7
	exitJobCancelled = 8
)

const exitCodesHelp = `Exit codes:

    0  it ran
    2  wrong usage: nothing was sent
    3  not sent: retry freely
    4  it may have run: check before you retry
    5  a device replied with an error
    6  some of a batch ran, and the rest was not sent`

const jobExitCodesHelp = `Exit codes:

    0  the job was created or, if watched, has succeeded on every device
    1  the watch has ended before the job
    2  wrong usage: no job was created
    3  no job was created: retry freely
    4  a job may have been created: check before you retry
    7  the watched job has failed
    8  the watched job was cancelled`

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func newExitError(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

func newUsageErrorf(format string, args ...any) error {
	return newExitError(exitUsage, format, args...)
}

// NewUsageError marks an error in the command line itself.
func NewUsageError(err error) error { return exitError{err, exitUsage} }

// FormatError returns an error as text that is safe to print, and its exit code.
func FormatError(err error) (message string, code int) {
	lines := strings.Split(err.Error(), "\n")
	if errors.Is(err, client.Unauthorized) {
		lines = append(lines, "Give a key with --key or GATEWAY_API_KEY. Without one, the admin.key in --data is used, "+
			"but only for a gateway on this machine.")
	}
	for i, line := range lines {
		lines[i] = escapeControls(line)
	}
	if known, ok := errors.AsType[exitError](err); ok {
		code = known.code
	} else if errors.Is(err, client.InvalidRequest) {
		code = exitUsage
	} else {
		code = exitFailure
	}
	return strings.Join(lines, "\n"), code
}

func selectExitCode(code client.Code, delivery client.Delivery) int {
	switch {
	case code == client.DeviceError:
		return exitDeviceError
	case delivery != client.NotSent:
		return exitMayHaveRun
	case code == client.InvalidRequest:
		return exitUsage
	}
	return exitNotSent
}

// reportCommandError adds the command's delivery status to err, as advice and as the exit code. With --json it also
// prints err.
func (s *Session) reportCommandError(err error) error {
	clientErr, ok := errors.AsType[*client.Error](err)
	if !ok {
		return exitError{err, exitMayHaveRun}
	}
	if s.isJSON {
		_ = printJSON(clientErr) // a print error must not replace the exit code
	}
	code := selectExitCode(clientErr.Code, clientErr.Delivery)
	var advice string
	switch code {
	case exitDeviceError:
		advice = "\nThe device said: " + escapeControls(string(clientErr.Body()))
	case exitMayHaveRun:
		advice = "\nIt may have run."
		if clientErr.TransactionID != "" {
			advice += " To see if a reply has come since: gateway calls show " + clientErr.TransactionID
		}
	default:
		advice = "\nNothing was sent."
	}
	return newExitError(code, "%w%s", err, advice)
}

// wrapChangeError marks a failed administrative change that may have taken effect.
func wrapChangeError(err error) error {
	if err != nil && client.MayHaveRun(err) {
		return newExitError(exitMayHaveRun, "%w\nThe change may have been made.", err)
	}
	return err
}

// markNotSent sets Delivery to NotSent in the error of a dry run, which never sends a command.
func markNotSent(err error) error {
	if clientErr, ok := errors.AsType[*client.Error](err); ok {
		clientErr.Delivery = client.NotSent
	}
	return err
}
