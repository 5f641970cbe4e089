package cli

import (
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/twoway/twoway/client"
)

// printImportSummary prints to standard error what an import has changed, or would change.
func printImportSummary(saved *client.Saved) {
	if len(saved.IgnoredColumns) > 0 {
		printStderr("Ignored these columns: %s", strings.Join(saved.IgnoredColumns, ", "))
	}
	for _, warning := range saved.Warnings {
		printStderr("%s", warning)
	}
	replaced := english.Plural(saved.ReplacedTokens, "existing device", "")
	if !saved.DryRun {
		printStderr("%d created, %d updated, %d unchanged.", saved.Created, saved.Updated, saved.Unchanged)
		if saved.ReplacedTokens > 0 {
			printStderr("Replaced the token of %s.", replaced)
		}
		return
	}
	if saved.IDColumn != "" {
		printStderr("The ids are in the column %q.", saved.IDColumn)
	}
	if len(saved.Sample) < saved.Created+saved.Updated+saved.Unchanged {
		printStderr("The first devices of each kind:")
	}
	for _, device := range saved.Sample {
		printStderr("  %-9s  %s", device.Action, joinNonEmpty(device.ID, strings.Join(device.ChangedFields, ", ")))
	}
	if saved.ReplacedTokens > 0 {
		ids := strings.Join(saved.ReplacedTokenIDs, ", ")
		if len(saved.ReplacedTokenIDs) < saved.ReplacedTokens {
			ids += ", …"
		}
		printStderr("The token of %s would be replaced, which closes its connections: %s", replaced, ids)
	}
	if saved.GeneratedTokens > 0 {
		printStderr("%s would be generated.", english.Plural(saved.GeneratedTokens, "token", ""))
	}
	printStderr("%d would be created, %d updated and %d unchanged. Nothing was changed.",
		saved.Created, saved.Updated, saved.Unchanged)
}
