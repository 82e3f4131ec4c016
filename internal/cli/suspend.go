package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/suspender"
)

func newSuspendCommand() *cobra.Command {
	return newSuspensionCommand("suspend", "suspended", "Stop workloads and free their GPUs, until they are resumed", true)
}

func newResumeCommand() *cobra.Command {
	return newSuspensionCommand("resume", "resumed", "Let suspended workloads run again", false)
}

func newSuspensionCommand(verb, done, short string, suspended bool) *cobra.Command {
	var flags workloadFlags
	cmd := &cobra.Command{
		Use:     verb + " TYPE/NAME...",
		Short:   short,
		Example: "  allot " + verb + " job/train\n  allot " + verb + " -n vision pytorchjob bert gpt",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			args, err := splitTargets(args)
			if err != nil {
				return err
			}
			cluster, err := flags.open(cmd)
			if err != nil {
				return err
			}
			var failures []string
			for _, arg := range args {
				changed := false
				workload, err := cluster.find(arg)
				if err == nil {
					changed, err = suspender.Set(cmd.Context(), workload, workload.m, workload.name, suspended)
				}
				switch {
				case err != nil:
					failures = append(failures, fmt.Sprintf("cannot %s %s: %v", verb, arg, err))
				case changed:
					fmt.Fprintln(cmd.OutOrStdout(), arg, done)
				default:
					fmt.Fprintln(cmd.OutOrStdout(), arg, "unchanged")
				}
			}
			if failures != nil {
				return errors.New(strings.Join(failures, "; "))
			}
			return nil
		},
	}
	flags.addFlags(cmd)
	return cmd
}
