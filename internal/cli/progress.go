package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// redrawInterval is also the maximum delay of a line of output.
const redrawInterval = 100 * time.Millisecond

// newProgressBar draws nothing unless standard error is a terminal.
func newProgressBar(total int, description string, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions(total, append([]progressbar.Option{
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(isTerminal(os.Stderr)),
		progressbar.OptionSetDescription(description), progressbar.OptionSetWidth(25), progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(),
	}, options...)...)
}

// runWithProgress runs work, and prints the lines that it reports above a progress bar that counts them.
// Lines are buffered, because redrawing the bar for each would slow a large batch. If printing fails, it calls stop.
func runWithProgress(total int, stop func(), work func(report func(line []byte))) (printErr error) {
	const maxBufferBytes = 256 << 10
	lines := make(chan []byte, 1024)
	go func() {
		defer close(lines)
		work(func(line []byte) { lines <- line })
	}()
	bar := newProgressBar(total, "calling")
	defer func() { _ = bar.Clear() }()
	redraw := time.NewTicker(redrawInterval)
	defer redraw.Stop()
	var buffer []byte
	flush := func() {
		if len(buffer) > 0 && printErr == nil {
			_ = bar.Clear()
			printErr = printData(buffer)
			if printErr != nil {
				stop()
			}
		}
		buffer = buffer[:0]
	}
	lineCount := 0
	for {
		select {
		case line, isOpen := <-lines:
			if !isOpen {
				flush()
				return printErr
			}
			buffer = append(buffer, line...)
			lineCount++
			if len(buffer) < maxBufferBytes {
				continue
			}
		case <-redraw.C:
		}
		flush()
		_ = bar.Set(lineCount)
	}
}
