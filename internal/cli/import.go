package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"

	"github.com/twoway/twoway/client"
)

type importDevicesCommand struct {
	File          string `arg:"" predictor:"file" help:"CSV as a spreadsheet saves it, JSON, JSON Lines or an Azure IoT Hub's devices.txt; - is standard input."`
	Tokens        string `placeholder:"FILE" predictor:"file" help:"A new file for the generated tokens, in place of standard output."`
	DryRun        bool   `help:"Only check the file."`
	TokenSeedFile string `placeholder:"FILE" predictor:"file" help:"Repeat an import whose response was lost, and print the same tokens. That import has named the file."`
}

func (*importDevicesCommand) Help() string {
	return `A new device without a token gets a generated one. Those are shown once, as CSV with the columns id and token.

Examples:

    gateway devices import devices.csv --dry-run
    gateway devices import devices.csv --tokens tokens.csv`
}

func (c *importDevicesCommand) Run(ctx context.Context, s *Session) error {
	data, err := readInput(ctx, c.File)
	if err != nil {
		return err
	}
	format := client.CSV
	hasJSONExtension := slices.Contains([]string{".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(c.File)))
	if hasJSONExtension || json.Valid(bytes.TrimPrefix(data, byteOrderMark)) {
		format = client.JSON
	}
	seed, err := c.loadTokenSeed(ctx)
	if err != nil {
		return err
	}
	var tokenFile *os.File
	if c.Tokens != "" {
		// O_EXCL, because an existing file may hold the only copy of an earlier import's tokens.
		tokenFile, err = os.OpenFile(c.Tokens, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return newUsageErrorf("--tokens: %v; nothing was imported", err)
		}
	}
	saved, err := c.upload(ctx, s, data, format, seed)
	if tokenFile != nil && (err != nil || len(saved.Tokens) == 0) {
		_ = tokenFile.Close()
		_ = os.Remove(c.Tokens) // the empty file would block the next attempt
		tokenFile = nil
	}
	switch {
	case err != nil && (c.DryRun || !client.MayHaveRun(err)):
		return err
	case err != nil:
		return c.newInDoubtError(err, seed)
	}
	return s.printImportResult(saved, tokenFile)
}

// loadTokenSeed returns the secret from which the gateway derives the generated tokens.
func (c *importDevicesCommand) loadTokenSeed(ctx context.Context) (string, error) {
	if c.TokenSeedFile == "" {
		return rand.Text(), nil
	}
	text, err := readInput(ctx, c.TokenSeedFile)
	seed := strings.TrimSpace(string(text))
	if err == nil && seed == "" {
		return "", newUsageErrorf("--token-seed-file: %s is empty", c.TokenSeedFile)
	}
	return seed, err
}

// newInDoubtError explains how to recover the tokens. The seed goes to a private file, because it gives access to the
// devices, and standard error is often logged.
func (c *importDevicesCommand) newInDoubtError(cause error, seed string) error {
	const summary = "The devices may have been imported."
	path := c.TokenSeedFile
	var err error
	if path == "" {
		path, err = saveTokenSeed(seed)
	}
	if err != nil {
		return newExitError(exitMayHaveRun, "%w\n%s If so, their generated tokens are lost, since the seed could not be "+
			"saved (%v): gateway devices token ID makes a new one.", cause, summary, err)
	}
	return newExitError(exitMayHaveRun, "%w\n%s To get their generated tokens, repeat the command with an admin key and "+
		"--token-seed-file %s\nThen delete that file.", cause, summary, path)
}

func saveTokenSeed(seed string) (path string, err error) {
	file, err := os.CreateTemp("", "twoway-token-seed-") // with mode 0600
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(seed + "\n")
	return file.Name(), errors.Join(err, file.Close())
}

func (c *importDevicesCommand) upload(
	ctx context.Context, s *Session, data []byte, format client.Format, seed string,
) (*client.Saved, error) {
	if !c.DryRun {
		ctx = withoutInterrupt(ctx)
	}
	// The extra byte keeps the bar visible while the gateway stores the devices.
	bar := newProgressBar(len(data)+1, "importing", progressbar.OptionShowBytes(true),
		progressbar.OptionSetPredictTime(false))
	defer func() { _ = bar.Finish() }()
	counted := progressbar.NewReader(bytes.NewReader(data), bar)
	body := struct{ io.Reader }{&counted} // hides Close, which would finish the bar
	return s.ImportDevicesWithOptions(ctx, body, format, client.ImportOptions{DryRun: c.DryRun, TokenSeed: seed})
}

func (s *Session) printImportResult(saved *client.Saved, tokenFile *os.File) error {
	printImportSummary(saved)
	tokens := s.deps.FormatTokensCSV(saved.Tokens)
	generated := english.Plural(len(saved.Tokens), "generated token", "")
	if tokenFile != nil {
		_, err := tokenFile.Write(tokens)
		err = errors.Join(err, tokenFile.Sync(), tokenFile.Close())
		if err != nil {
			return dumpSecretsOnError(tokens, err)
		}
		printStderr("Wrote %s to %s, which is the only copy.", generated, tokenFile.Name())
		saved.Tokens = map[string]string{}
		tokens = nil
	}
	switch {
	case s.isJSON:
		return dumpSecretsOnError(tokens, printJSON(saved))
	case len(saved.Tokens) > 0:
		printStderr("%s, shown only once:", generated)
		return dumpSecretsOnError(tokens, printData(tokens))
	}
	return nil
}
