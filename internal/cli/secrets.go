package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// withoutInterrupt returns the context for a request whose response holds secrets that are shown only once. Neither the
// first SIGINT nor SIGPIPE may end the process before they are printed.
func withoutInterrupt(ctx context.Context) context.Context {
	signal.Ignore(syscall.SIGPIPE)
	context.AfterFunc(ctx, func() {
		printStderr("Waiting for the response, which may hold secrets that are shown only once. Ctrl-C again aborts.")
	})
	return context.WithoutCancel(ctx)
}

// dumpSecretsOnError writes secrets to standard error if writeErr is not nil, so that they are not lost.
func dumpSecretsOnError(secrets []byte, writeErr error) error {
	if writeErr == nil {
		return nil
	}
	_, _ = os.Stderr.Write(secrets)
	return newExitError(exitFailure, "the change was made, but its secrets could not be written: %w\n"+
		"They are above instead, and will not be shown again.", writeErr)
}

// printSecret prints the secret alone, so that a script can capture it.
func (s *Session) printSecret(kind, secret string, asJSON map[string]string) error {
	text := marshalJSONLine(asJSON)
	if !s.isJSON {
		printStderr("This %s is shown only once:", kind)
		text = []byte(secret + "\n")
	}
	return dumpSecretsOnError(text, printData(text))
}
