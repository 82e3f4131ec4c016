package sandboxcli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/fault"
	"allot.sh/allot/internal/sandbox/guest"
)

// maxWholeInput fits in a request once it is in base 64.
const maxWholeInput = 11 << 20

// exitError is the status of a command that ran in a sandbox.
type exitError int

func (e exitError) Error() string   { return fmt.Sprint("the command exited with status ", int(e)) }
func (e exitError) ExitStatus() int { return int(e) }

func newExecCommand() *cobra.Command {
	var e guest.Exec
	var variables []string
	var terminal, detach bool
	cmd := &cobra.Command{
		Use: "exec NAME -- COMMAND...", Short: "Run a command in a sandbox", Args: cobra.MinimumNArgs(2),
		Long: "Run a command in a sandbox, and exit with its status.\n\n" +
			"Ctrl-C is passed on to the command. A second one, or Ctrl-P Ctrl-Q with -it, leaves it running.",
		Example: "  allot sandbox exec -it ada -- bash\n  allot sandbox exec -d ada -- npm run dev",
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			e.Command, e.Env = args[1:], map[string]string{}
			for _, variable := range variables {
				name, value, ok := strings.Cut(variable, "=")
				if e.Env[name] = value; !ok {
					return fmt.Errorf("--env takes NAME=VALUE, not %q", variable)
				}
			}
			s := &session{cmd: cmd, guest: chosenGuest(cmd, c, args[0]), sandbox: args[0], typing: e.OpenStdin, signalling: true}
			if terminal {
				e.Terminal = new(s.size())
			}
			if !detach {
				return s.run(func(ctx context.Context, handle client.Handler) (int, error) { return s.exec(ctx, e, handle) })
			}
			p, err := s.guest.Start(cmd.Context(), e)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), inert.Line(p.ID))
			}
			return err
		}),
	}
	cmd.Flags().BoolVarP(&e.OpenStdin, "stdin", "i", false, "pass on standard input; with -d, keep it open for attach")
	cmd.Flags().BoolVarP(&terminal, "tty", "t", false, "give the command a terminal")
	cmd.Flags().BoolVarP(&detach, "detach", "d", false, "print the process's id, and do not wait")
	cmd.Flags().StringArrayVarP(&variables, "env", "e", nil, "a variable, as NAME=VALUE")
	cmd.Flags().StringVar(&e.Dir, "dir", "", "the working folder, if not the template's")
	cmd.Flags().StringVar(&e.User, "user", "", "USER[:GROUP], if not the template's")
	cmd.Flags().StringVar(&e.Tag, "tag", "", "a label that ps shows")
	addContainerFlag(cmd)
	return cmd
}

// exec gives a guest that is too old to take input in pieces all of it at once.
func (s *session) exec(ctx context.Context, e guest.Exec, handle client.Handler) (int, error) {
	code, err := s.guest.Exec(ctx, e, handle)
	if refused := fault.CodeOf(err) == fault.Unimplemented && s.process == nil; !refused || !e.OpenStdin || e.Terminal != nil {
		return code, err
	}
	type input struct {
		text []byte
		err  error
	}
	read := make(chan input, 1)
	go func() {
		text, err := io.ReadAll(io.LimitReader(s.cmd.InOrStdin(), maxWholeInput+1))
		read <- input{text, err}
	}()
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case whole := <-read:
		if whole.err != nil || len(whole.text) > maxWholeInput {
			return 0, cmp.Or(whole.err, fmt.Errorf("the input exceeds %d MiB: %w", maxWholeInput>>20, err))
		}
		e.Stdin, e.OpenStdin = whole.text, false
	}
	return s.guest.Exec(ctx, e, handle)
}
