// Package command holds what the programs allot and allot-sandbox share: how a
// command is run and stopped, and the flags that mean the same in both.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/inspect/inert"
)

// UntilSignal returns a context that ends when the program is asked to stop.
func UntilSignal() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

// Run runs the command below root that args name, and returns its exit status.
func Run(ctx context.Context, root *cobra.Command, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root.SilenceUsage = true
	root.SilenceErrors = true
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	return ExitStatus(root.ExecuteContext(ctx), stderr)
}

// ExitStatus returns the status for a command's result, and writes its error, if any, as one line.
func ExitStatus(err error, stderr io.Writer) int {
	if err == nil {
		return 0
	}
	var quiet interface{ ExitStatus() int }
	if errors.As(err, &quiet) {
		return quiet.ExitStatus() // the command has said all there is to say
	}
	_, _ = fmt.Fprintln(stderr, "allot:", inert.Terminal(err.Error()))
	return 1
}
