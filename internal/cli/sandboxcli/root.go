// Package sandboxcli defines the commands of the allot-sandbox program, which `allot sandbox` runs.
package sandboxcli

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/cli/command"
)

const (
	defaultDir     = "/var/lib/allot/sandbox"
	defaultAddress = "127.0.0.1:8470"
)

// Main runs one command and returns its exit status.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := command.UntilSignal()
	defer stop()
	return run(ctx, args, stdin, stdout, stderr)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use: "sandbox",
		Long: "Run many idle agents on a few workers, and wake each on demand.\n\n" +
			"Commands find the gateway by ALLOT_SANDBOX_URL (http://" + defaultAddress + ") and act for the tenant\n" +
			"whose token is ALLOT_SANDBOX_TOKEN. With neither set, root acts for the default tenant of a local gateway.\n" +
			"ALLOT_SANDBOX_CA names a file with the authority of the gateway's certificate, and makes the default URL https.",
		Args:        cobra.NoArgs,
		RunE:        func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: displayName()},
		// The script of `allot completion` covers these commands too.
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(newServeCommand(), newWorkerCommand(), newListGPUsCommand(), newBenchCommand(), newTemplateCommand())
	root.AddCommand(newCreateCommand(), newForkCommand(), newGetCommand(), newSuspendCommand(), newResumeCommand(), newRestartCommand(), newDeleteCommand())
	root.AddCommand(newRequestCommand(), newExecCommand(), newPsCommand(), newAttachCommand(), newKillCommand(), newCopyCommand(), newLogsCommand())
	root.AddCommand(newExpireCommand(), newQuotaCommand())
	return command.Run(ctx, root, args, stdin, stdout, stderr)
}

// displayName is what users type to get here.
func displayName() string {
	if filepath.Base(os.Args[0]) == "kubectl-allot-sandbox" {
		return "kubectl allot sandbox"
	}
	return "allot sandbox"
}
