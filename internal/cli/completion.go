package cli

import (
	"fmt"
	"os"
)

// Each script runs this program with the partial command line in COMP_LINE, and offers its output as completions.
var completionScripts = map[string]string{
	"bash": `complete -C "'%s'" gateway`,
	"zsh": `autoload -Uz compinit bashcompinit; (( $+functions[compdef] )) || compinit; bashcompinit; ` +
		`complete -C "'%s'" gateway`,
	"fish": `complete --command gateway --no-files --arguments ` +
		`"(env COMP_LINE=(commandline --current-process --cut-at-cursor) '%s')"`,
}

// CompletionCommand prints a shell's completion script.
type CompletionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Help is called by kong.
func (*CompletionCommand) Help() string {
	return `Put one of these in your shell's start-up file:

    eval "$(gateway completion bash)"
    eval "$(gateway completion zsh)"
    gateway completion fish | source`
}

// Run is called by kong.
func (c *CompletionCommand) Run() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	_, err = fmt.Printf(completionScripts[c.Shell]+"\n", program)
	return err
}
