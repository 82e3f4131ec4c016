package cli

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/companion"
)

// sandboxProgram has the commands below `allot sandbox`. It stands apart so that
// the scheduler does not carry its databases and storage clients.
const sandboxProgram = "allot-sandbox"

func newSandboxCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "sandbox",
		Short:              "Run many idle agents on a few workers, and wake each on demand",
		DisableFlagParsing: true,
		RunE:               func(_ *cobra.Command, args []string) error { return becomeSandbox(args) },
	}
}

// questionForSandbox recognises a request for help or completion that only the sandbox program
// can answer, and returns it as that program takes it: "help sandbox cp" becomes "help cp".
func questionForSandbox(args []string) (question []string, ok bool) {
	at := slices.Index(args, "sandbox")
	if at < 1 {
		return nil, false
	}
	before, after := args[:at], args[at+1:]

	completing := before[0] == cobra.ShellCompRequestCmd || before[0] == cobra.ShellCompNoDescRequestCmd
	typedBefore := before
	if completing {
		typedBefore = before[1:]
	}
	isSubject := len(typedBefore) == 0 || slices.Equal(typedBefore, []string{"help"})
	stillBeingTyped := completing && len(after) == 0
	if !isSubject || stillBeingTyped {
		return nil, false
	}
	return slices.Concat(before, after), true
}

// becomeSandbox replaces this process with the sandbox program, which so gets its
// signals, streams and process ID. It returns only if that fails.
func becomeSandbox(args []string) error {
	path, found := companion.Find(sandboxProgram)
	if !found {
		return fmt.Errorf("the sandbox commands are in the program %s, which is neither beside allot nor on the PATH: "+
			"run `make install` in a clone of Allot, or copy it from the archive that allot came in", sandboxProgram)
	}
	name := path
	if programName() == pluginName {
		name = pluginName + "-sandbox" // so that its help says "kubectl allot sandbox"
	}
	err := syscall.Exec(path, append([]string{name}, args...), os.Environ())
	return fmt.Errorf("cannot run %s: %w", path, err)
}
