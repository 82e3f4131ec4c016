// Package cli defines the commands of the allot program.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/inspect/inert"
)

// Main runs one command and returns its exit status. Results go to stdout;
// progress and a one-line error go to stderr.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	return run(ctx, args, stdin, stdout, stderr)
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "allot",
		Short:         "Allot decides who gets which GPU, and when, on Kubernetes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newUpCommand(), newServeCommand(), newSimulateCommand(), newReserveCommand())
	root.AddCommand(newWhyCommand(), newSubmitCommand(), newGetCommand(), newDescribeCommand())
	root.AddCommand(newMapCommand(), newSuspendCommand(), newResumeCommand(), newConvertCommand())
	root.AddCommand(newDrainCommand(), newUsageCommand(), newSnapshotCommand(), newVersionCommand())
	root.AddCommand(newTopologyCommand(), newAgentCommand(), newSandboxCommand())
	root.SetArgs(asPlugin(root, os.Args[0], args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		var quiet interface{ ExitStatus() int }
		if errors.As(err, &quiet) {
			return quiet.ExitStatus() // the command has said all there is to say
		}
		_, _ = fmt.Fprintln(stderr, "allot:", inert.Terminal(err.Error()))
		return 1
	}
	return 0
}

// asPlugin adapts to the names under which kubectl runs a plugin and its completion, and returns the arguments to use.
func asPlugin(root *cobra.Command, program string, args []string) []string {
	switch strings.TrimSuffix(filepath.Base(program), ".exe") {
	case "kubectl-allot":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl allot"}
	case "kubectl_complete-allot":
		return append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	return args
}
