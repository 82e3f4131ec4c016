package sandboxcli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/guest"
)

func newPsCommand() *cobra.Command {
	var format command.Format
	var all bool
	cmd := &cobra.Command{
		Use: "ps NAME", Short: "Show the commands that run in a sandbox", Args: cobra.ExactArgs(1),
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			processes, err := c.Guest(args[0]).Processes(cmd.Context())
			if err != nil {
				return err
			}
			processes = slices.DeleteFunc(processes, func(p guest.Status) bool { return !all && p.ExitCode != nil })
			return format.Print(cmd.OutOrStdout(), guest.List[guest.Status]{Items: processes}, func(out io.Writer) {
				fmt.Fprintln(out, "ID\tPID\tSTATE\tAGE\tTAG\tCOMMAND")
				for _, p := range processes {
					printProcess(out, p, format == "wide")
				}
			})
		}),
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "show those that have ended too")
	format.AddFlag(cmd)
	return cmd
}

func printProcess(out io.Writer, p guest.Status, wide bool) {
	const maxCommand = 60
	state, line := "running", []rune(inert.Line(shellquote.Join(p.Command...)))
	if p.ExitCode != nil {
		state = fmt.Sprint("exited ", *p.ExitCode)
	}
	if !wide && len(line) > maxCommand {
		line = append(line[:maxCommand-1], '…')
	}
	age := duration.HumanDuration(max(0, time.Since(p.Started)))
	fmt.Fprintf(out, "%s\t%d\t%s\t%s\t%s\t%s\n", inert.Line(p.ID), p.PID, state, age, inert.Line(cmp.Or(p.Tag, "-")), string(line))
}

func newAttachCommand() *cobra.Command {
	var stdin, onlyNew bool
	cmd := &cobra.Command{
		Use: "attach NAME PROCESS", Short: "Follow a command's output, and exit with its status", Args: cobra.ExactArgs(2),
		Long: "Follow a command's output, and exit with its status. PROCESS is an id or a PID that ps shows.\n\n" +
			"Ctrl-C leaves the command running. With -i, it does as in exec.",
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			var offset int64
			if onlyNew {
				offset = guest.End
			}
			s := &session{cmd: cmd, guest: c.Guest(args[0]), sandbox: args[0], typing: stdin, signalling: stdin}
			return s.run(func(ctx context.Context, handle client.Handler) (int, error) {
				return s.guest.Attach(ctx, args[1], offset, handle)
			})
		}),
	}
	cmd.Flags().BoolVarP(&stdin, "stdin", "i", false, "pass on standard input and Ctrl-C")
	cmd.Flags().BoolVar(&onlyNew, "new", false, "leave out what it has written so far")
	return cmd
}

// linuxSignals are in the order of their numbers, from 1. This machine's may differ.
var linuxSignals = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
	CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

func parseSignal(text string) (int, error) {
	if i := slices.Index(linuxSignals, strings.TrimPrefix(strings.ToUpper(text), "SIG")); i >= 0 {
		return i + 1, nil
	}
	if number, err := strconv.Atoi(text); err == nil && number > 0 {
		return number, nil
	}
	return 0, fmt.Errorf("--signal takes a name such as KILL, or a number from 1, not %q", text)
}

func newKillCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use: "kill NAME PROCESS...", Short: "Signal commands in a sandbox", Args: cobra.MinimumNArgs(2),
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			number, err := parseSignal(name)
			if err != nil {
				return err
			}
			return eachName(cmd, args[1:], "signalled", func(id string) error { return c.Guest(args[0]).Signal(cmd.Context(), id, number) })
		}),
	}
	cmd.Flags().StringVarP(&name, "signal", "s", "TERM", "the signal, by its name or its number on Linux")
	return cmd
}
