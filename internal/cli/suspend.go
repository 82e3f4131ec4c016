package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/controller/suspender"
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
			return flags.eachTarget(cmd, verb, args, func(arg string, workload target) error {
				changed, err := suspender.Set(cmd.Context(), workload, workload.m, workload.name, suspended)
				if changed {
					fmt.Fprintln(cmd.OutOrStdout(), arg, done)
				} else if err == nil {
					fmt.Fprintln(cmd.OutOrStdout(), arg, "unchanged")
				}
				return err
			})
		},
	}
	flags.addFlags(cmd)
	return cmd
}
