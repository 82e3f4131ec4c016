package sandboxcli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
	"allot.sh/allot/internal/sandbox/guest"
)

// maxExecInput fits in a request once it is in base 64.
const maxExecInput = 11 << 20

// exitError is the status of a command that ran in a sandbox.
type exitError int

func (e exitError) Error() string   { return fmt.Sprint("the command exited with status ", int(e)) }
func (e exitError) ExitStatus() int { return int(e) }

func newRequestCommand() *cobra.Command {
	var method, data string
	cmd := &cobra.Command{
		Use: "request NAME [PATH]", Short: "Send an HTTP request to a sandbox, waking it if need be", Args: cobra.RangeArgs(1, 2),
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			var body io.Reader
			usual := http.MethodGet
			if data == "-" {
				body, usual = cmd.InOrStdin(), http.MethodPost
			} else if cmd.Flags().Changed("data") {
				body, usual = strings.NewReader(data), http.MethodPost
			}
			return c.Request(cmd.Context(), args[0], strings.ToUpper(cmp.Or(method, usual)), append(args, "/")[1], body, cmd.OutOrStdout())
		}),
	}
	cmd.Flags().StringVarP(&method, "method", "X", "", "GET, or POST if there is data, unless given")
	cmd.Flags().StringVarP(&data, "data", "d", "", "the body; - for standard input")
	return cmd
}

func newExecCommand() *cobra.Command {
	var e guest.Exec
	var variables []string
	var stdin bool
	cmd := &cobra.Command{
		Use: "exec NAME -- COMMAND...", Short: "Run a command in a sandbox", Args: cobra.MinimumNArgs(2),
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) (err error) {
			e.Command, e.Env = args[1:], map[string]string{}
			for _, variable := range variables {
				name, value, ok := strings.Cut(variable, "=")
				if e.Env[name] = value; !ok {
					return fmt.Errorf("--env takes NAME=VALUE, not %q", variable)
				}
			}
			if stdin {
				if e.Stdin, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxExecInput+1)); err != nil || len(e.Stdin) > maxExecInput {
					return cmp.Or(err, fmt.Errorf("the input exceeds %d MiB: use `allot sandbox cp`", maxExecInput>>20))
				}
			}
			code, err := c.Exec(cmd.Context(), args[0], e, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if err == nil && code != 0 {
				return exitError(code)
			}
			return err
		}),
	}
	cmd.Flags().BoolVarP(&stdin, "stdin", "i", false, "read standard input to its end, and give it to the command")
	cmd.Flags().StringArrayVarP(&variables, "env", "e", nil, "a variable, as NAME=VALUE")
	cmd.Flags().StringVar(&e.Dir, "dir", "", "the working folder, if not the template's")
	cmd.Flags().StringVar(&e.User, "user", "", "USER[:GROUP], if not the template's")
	return cmd
}

func newLogsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "logs NAME", Short: "Show the end of what a sandbox's command wrote", Args: cobra.ExactArgs(1),
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			return c.Logs(cmd.Context(), args[0], cmd.OutOrStdout())
		}),
	}
}

func newCopyCommand() *cobra.Command {
	split := func(arg string) (name, file string, inside bool) {
		name, file, inside = strings.Cut(arg, ":")
		return name, file, inside && sandbox.CheckName("", name) == nil
	}
	return &cobra.Command{
		Use: "cp FROM TO", Short: "Copy a file into or out of a sandbox", Args: cobra.ExactArgs(2),
		Example: "  allot sandbox cp task.py ada:/work/\n  allot sandbox cp ada:/work/result.json -",
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			source, from, out := split(args[0])
			target, to, in := split(args[1])
			switch {
			case in == out:
				return errors.New("exactly one of the two must be NAME:PATH")
			case in:
				return copyIntoSandbox(cmd, c, args[0], target, to)
			}
			return copyOutOfSandbox(cmd, c, source, from, args[1])
		}),
	}
}

func copyIntoSandbox(cmd *cobra.Command, c client.Client, from, name, to string) error {
	info, err := os.Stat(from)
	if err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder: pipe a tar of it to `allot sandbox exec -i`", from)
	}
	executable := err == nil && info.Mode()&0o100 != 0
	if strings.HasSuffix(to, "/") {
		to += filepath.Base(from)
	}
	in, err := openInput(cmd, from)
	if err != nil {
		return err
	}
	defer in.Close()
	return c.WriteFile(cmd.Context(), name, to, executable, in)
}

// copyOutOfSandbox leaves a file that exists as it is unless the whole copy arrives.
func copyOutOfSandbox(cmd *cobra.Command, c client.Client, name, from, to string) error {
	if to == "-" {
		return c.ReadFile(cmd.Context(), name, from, cmd.OutOrStdout())
	}
	if info, err := os.Stat(to); err == nil && info.IsDir() {
		to = filepath.Join(to, path.Base(from))
	} else if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: use - for standard output", to)
	}
	file, err := os.Create(to + ".partial-" + sandbox.NewID())
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(c.ReadFile(cmd.Context(), name, from, file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), to)
}
