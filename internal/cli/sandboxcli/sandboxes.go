package sandboxcli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/duration"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
)

// eachName acts on all the names, many at once. One failure does not stop the rest.
func eachName(cmd *cobra.Command, names []string, done string, do func(name string) error) error {
	var group errgroup.Group
	group.SetLimit(32)
	var mu sync.Mutex
	failures := make([]error, len(names))
	for i, name := range names {
		group.Go(func() error {
			err := do(name)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[i] = fmt.Errorf("%s: %w", name, err)
			} else if done != "" {
				fmt.Fprintln(cmd.OutOrStdout(), name, done)
			}
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(failures...)
}

// getNamed returns the named things, or all if no name is given.
func getNamed[T any](names []string, one func(string) (T, error), all func() ([]T, error)) ([]T, error) {
	if len(names) == 0 {
		return all()
	}
	things := make([]T, len(names))
	for i, name := range names {
		var err error
		if things[i], err = one(name); err != nil {
			return nil, err
		}
	}
	return things, nil
}

func printSandboxes(cmd *cobra.Command, format command.Format, sandboxes []sandbox.Sandbox) error {
	return format.Print(cmd.OutOrStdout(), sandbox.List[sandbox.Sandbox]{Items: sandboxes}, func(out io.Writer) {
		wide := func(text string) string {
			if format == "wide" {
				return "\t" + inert.Line(text)
			}
			return ""
		}
		fmt.Fprintln(out, "NAME\tTEMPLATE\tSTATE\tWORKER\tLOSSES\tAGE"+wide("LAST LOSS")+wide("EXPIRY")+wide("METADATA"))
		for _, s := range sandboxes {
			fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%d\t%s%s\n", s.Name, s.Template, s.State, inert.Line(cmp.Or(s.Worker, "-")), s.Losses,
				duration.HumanDuration(time.Since(s.Created)), wide(cmp.Or(s.LastLoss, "-"))+wide(describeExpiry(s))+wide(cmp.Or(labels.Set(s.Metadata).String(), "-")))
		}
	})
}

// creating finishes a command that makes sandboxes from what describe makes of its two arguments.
func creating(cmd *cobra.Command, describe func(origin, name string) sandbox.Creation) *cobra.Command {
	var format command.Format
	count := cmd.Flags().Int("count", 0, "make this many, called NAME-0, NAME-1 and so on")
	start := cmd.Flags().Bool("start", false, "wake them now, and not at their first request")
	env := cmd.Flags().StringArrayP("env", "e", nil, "NAME=VALUE, a variable for the commands that are run in them")
	metadata := cmd.Flags().StringArray("metadata", nil, "NAME=VALUE, by which lists can be filtered")
	var expiry sandbox.Expiry
	addExpiryFlags(cmd, &expiry)
	format.AddFlag(cmd)
	cmd.Args = cobra.ExactArgs(2)
	cmd.RunE = withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
		creation := describe(args[0], args[1])
		creation.Count, creation.Expiry = *count, expiry
		var envErr, metadataErr error
		creation.Env, envErr = sandbox.ParsePairs("--env", *env)
		creation.Metadata, metadataErr = sandbox.ParsePairs("--metadata", *metadata)
		// Before JSON would replace what is not UTF-8.
		if err := cmp.Or(envErr, metadataErr, creation.Check()); err != nil {
			return err
		}
		made, err := c.Create(cmd.Context(), creation)
		if err != nil {
			return err
		}
		if *start {
			var names []string
			byName := map[string]*sandbox.Sandbox{}
			for i, s := range made {
				names, byName[s.Name] = append(names, s.Name), &made[i]
			}
			err = eachName(cmd, names, "", func(name string) error {
				awake, err := c.Resume(cmd.Context(), name)
				if err == nil {
					*byName[name] = awake
				}
				return err
			})
		}
		return errors.Join(printSandboxes(cmd, format, made), err)
	})
	return cmd
}

func newCreateCommand() *cobra.Command {
	return creating(&cobra.Command{Use: "create TEMPLATE NAME", Short: "Create sandboxes from a template"},
		func(template, name string) sandbox.Creation { return sandbox.Creation{Name: name, Template: template} })
}

func newForkCommand() *cobra.Command {
	return creating(&cobra.Command{Use: "fork SANDBOX NAME", Short: "Copy a sandbox, with its memory, processes and files"},
		func(from, name string) sandbox.Creation { return sandbox.Creation{Name: name, From: from} })
}

func newGetCommand() *cobra.Command {
	var format command.Format
	var filter []string
	cmd := &cobra.Command{
		Use: "get [NAME...]", Aliases: []string{"list"}, Short: "Show sandboxes, without waking them",
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, names []string) error {
			metadata, err := sandbox.ParsePairs("--metadata", filter)
			if err != nil {
				return err
			}
			if len(names) > 0 && len(metadata) > 0 {
				return fmt.Errorf("give names or --metadata, not both")
			}
			sandboxes, err := getNamed(names, func(name string) (sandbox.Sandbox, error) { return c.Sandbox(cmd.Context(), name) },
				func() ([]sandbox.Sandbox, error) { return c.SandboxesWith(cmd.Context(), metadata) })
			if err != nil {
				return err
			}
			return printSandboxes(cmd, format, sandboxes)
		}),
	}
	cmd.Flags().StringArrayVar(&filter, "metadata", nil, "NAME=VALUE, to show only the sandboxes that have it")
	format.AddFlag(cmd)
	return cmd
}

// forNames returns a command that does one thing to each name.
func forNames(verb, done, short string, do func(*cobra.Command, client.Client, string) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAME...", Short: short, Args: cobra.MinimumNArgs(1),
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, names []string) error {
			return eachName(cmd, names, done, func(name string) error { return do(cmd, c, name) })
		}),
	}
}

func newSuspendCommand() *cobra.Command {
	var to string
	cmd := forNames("suspend", "suspended", "Put sandboxes to sleep now", func(cmd *cobra.Command, c client.Client, name string) error {
		_, err := c.Suspend(cmd.Context(), name, sandbox.State(to))
		return err
	})
	cmd.Flags().StringVar(&to, "to", string(sandbox.Local), "how deeply: paused, local or stored")
	return cmd
}

func newResumeCommand() *cobra.Command {
	return forNames("resume", "resumed", "Wake sandboxes ahead of their next request", func(cmd *cobra.Command, c client.Client, name string) error {
		_, err := c.Resume(cmd.Context(), name)
		return err
	})
}

func newRestartCommand() *cobra.Command {
	return forNames("restart", "restarted", "Boot sandboxes afresh, with their files", func(cmd *cobra.Command, c client.Client, name string) error {
		_, err := c.Restart(cmd.Context(), name)
		return err
	})
}

func newDeleteCommand() *cobra.Command {
	return forNames("delete", "deleted", "Delete sandboxes", func(cmd *cobra.Command, c client.Client, name string) error {
		return c.Delete(cmd.Context(), name)
	})
}
