package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readInput reads a file, or standard input for "-". It returns early if ctx is canceled.
func readInput(ctx context.Context, path string) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		if path == "-" {
			data, err = io.ReadAll(os.Stdin)
		} else {
			data, err = os.ReadFile(path)
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, newExitError(exitNotSent, "interrupted; nothing was sent")
	case err := <-done:
		if err != nil {
			return nil, newUsageErrorf("%w", err)
		}
		return data, nil
	}
}

// readJSONInput is readInput, and converts UTF-16 with a byte order mark, which Windows PowerShell writes, to UTF-8.
func readJSONInput(ctx context.Context, path string) ([]byte, error) {
	data, err := readInput(ctx, path)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

var byteOrderMark = []byte("\uFEFF")

var errNotUTF8 = newUsageErrorf("the JSON is not UTF-8; save it in that encoding")

// readParams accepts JSON, @FILE or -. Other text is an error and never a string, because the shell may have removed
// the quotes of a JSON value.
func readParams(ctx context.Context, argument string) (params []byte, err error) {
	params = []byte(argument)
	if path, isFile := strings.CutPrefix(argument, "@"); isFile || argument == "-" {
		params, err = readJSONInput(ctx, path)
		if err != nil {
			return nil, err
		}
	}
	params = bytes.TrimPrefix(params, byteOrderMark)
	if !utf8.Valid(params) {
		return nil, errNotUTF8
	}
	if err := json.Unmarshal(params, new(json.RawMessage)); err != nil {
		return nil, newUsageErrorf(`PARAMS is not JSON: %v; quote it for the shell, as in '{"on":true}' or '"text"'`, err)
	}
	return params, nil
}

// parsePairs parses name and value arguments, such as site:berlin.
func parsePairs(arguments []string, separator, example string) (map[string]string, error) {
	values := map[string]string{}
	for _, argument := range arguments {
		name, value, ok := strings.Cut(argument, separator)
		if _, repeated := values[name]; !ok || repeated {
			return nil, newUsageErrorf("%q must look like %s, once for each name", argument, example)
		}
		values[name] = value
	}
	return values, nil
}

func parseLabels(arguments []string) (map[string]string, error) {
	return parsePairs(arguments, ":", "site:berlin")
}

// valueOrZero returns the value of an optional flag.
func valueOrZero[T any](flag *T) T { return *cmp.Or(flag, new(T)) }
