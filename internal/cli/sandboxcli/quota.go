package sandboxcli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/client"
)

func newQuotaCommand() *cobra.Command {
	var format command.Format
	cmd := &cobra.Command{
		Use: "quota", Short: "Show what the tenant may have, and what it has", Args: cobra.NoArgs,
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, _ []string) error {
			usage, err := c.Quota(cmd.Context())
			if err != nil {
				return err
			}
			return format.Print(cmd.OutOrStdout(), usage, func(out io.Writer) { printUsage(out, usage) })
		}),
	}
	format.AddFlag(cmd)
	return cmd
}

func printUsage(out io.Writer, u sandbox.Usage) {
	const none = "none"
	count := func(n int64) string { return fmt.Sprint(n) }
	row := func(what string, used, limit int64, word func(int64) string) {
		shown := none
		if limit != sandbox.Unlimited {
			shown = word(limit)
		}
		fmt.Fprintf(out, "%s\t%s\t%s\n", what, word(used), shown)
	}
	fmt.Fprintln(out, "QUOTA\tUSED\tLIMIT")
	row("sandboxes", u.Used.Sandboxes, u.Limits.Sandboxes, count)
	row("templates", u.Used.Templates, u.Limits.Templates, count)
	row("disk", u.Used.Disk, u.Limits.Disk, sandbox.Size)
	row("awakeMemory", u.Used.AwakeMemory, u.Limits.AwakeMemory, sandbox.Size)
	row("awakeGPUs", u.Used.AwakeGPUs, u.Limits.AwakeGPUs, count)
	lifetime := none
	if u.MaxLifetime > 0 {
		lifetime = time.Duration(u.MaxLifetime).String()
	}
	fmt.Fprintf(out, "maxLifetime\t-\t%s\n", lifetime)
}
