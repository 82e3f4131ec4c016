package sandboxcli

import (
	"cmp"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/sandbox/client"
)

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

func newLogsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs NAME", Short: "Show the end of what a sandbox's command wrote", Args: cobra.ExactArgs(1),
		RunE: withGateway(func(cmd *cobra.Command, c client.Client, args []string) error {
			return chosenGuest(cmd, c, args[0]).Logs(cmd.Context(), cmd.OutOrStdout())
		}),
	}
	addContainerFlag(cmd)
	return cmd
}

func addContainerFlag(cmd *cobra.Command) {
	cmd.Flags().StringP("container", "c", "", "a helper container, if not the main one")
}

// chosenGuest returns a sandbox's guest, for the container that the flag names.
func chosenGuest(cmd *cobra.Command, c client.Client, name string) client.Guest {
	g := c.Guest(name)
	g.Container = cmd.Flag("container").Value.String()
	return g
}
