package sandboxcli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/sandbox/bench"
)

func newBenchCommand() *cobra.Command {
	var o bench.Options
	var format command.Format
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure wake-ups and density on this machine, with a service of its own", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if min(o.Wakes, o.Burst, o.Sandboxes, o.Rounds, int(o.Interval), int(o.Idle)) < 1 || max(o.Wakes, o.Burst, o.Sandboxes) > 1000 {
				return errors.New("every size must be above zero, and --wakes, --burst and --sandboxes at most 1000")
			}
			o.Progress = cmd.ErrOrStderr()
			r, err := bench.Run(cmd.Context(), o)
			if err != nil {
				return err
			}
			err = format.Print(cmd.OutOrStdout(), r, func(out io.Writer) {
				fmt.Fprintf(out, "Wake from a pause\t%v ms, p95 %v\n", r.PauseWakeP50, r.PauseWakeP95)
				fmt.Fprintf(out, "Wake from a local snapshot\t%v ms, p95 %v\n", r.WakeP50, r.WakeP95)
				fmt.Fprintf(out, "Wake from the store\t%v ms, p95 %v\n", r.StoreWakeP50, r.StoreWakeP95)
				fmt.Fprintf(out, "Plain runsc restore\t%v ms\n", r.PlainP50)
				fmt.Fprintf(out, "Wake after idling for %v\t%v ms, p95 %v\n", o.Idle, r.IdleWakeP50, r.IdleWakeP95)
				fmt.Fprintf(out, "Starts in a burst\t%v a second; %v in a template's first\n", r.StartsPerSecond, r.FirstStartsPerSecond)
				fmt.Fprintf(out, "A command in %d sandboxes\t%v s, and %d failed\n", r.Sandboxes, r.CommandsSeconds, r.CommandsFailed)
				fmt.Fprintf(out, "Density\t%v: %d sandboxes of %v MiB in %v MiB\n", r.Density, r.Sandboxes, r.RunningMiB, r.PeakMiB)
			})
			if r.Failed > 0 {
				return fmt.Errorf("%d of %d requests failed, so the density does not count", r.Failed, r.Requests)
			}
			if r.CommandsFailed > 0 {
				return fmt.Errorf("%d of %d commands failed", r.CommandsFailed, r.Sandboxes)
			}
			return err
		},
	}
	format.AddFlag(cmd)
	flags := cmd.Flags()
	flags.IntVar(&o.Wakes, "wakes", 20, "how many wake-ups of each kind to time")
	flags.IntVar(&o.Burst, "burst", 20, "how many sandboxes to start at once")
	flags.IntVar(&o.Sandboxes, "sandboxes", 200, "how many sandboxes to measure density with, and to run a command in at once")
	flags.DurationVar(&o.Idle, "idle", 5*time.Minute, "how long to leave sandboxes alone before timing their first answer")
	flags.DurationVar(&o.Interval, "interval", 2*time.Minute, "how often each of those gets a request")
	flags.IntVar(&o.Rounds, "rounds", 2, "how many requests each gets")
	flags.StringVar(&o.Python, "python", "/usr/bin/python3", "the Python that runs the workload")
	return cmd
}
