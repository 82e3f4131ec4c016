package cli

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/engine"
)

// addSettingsFlags gives serve and simulate the same policy flags.
func addSettingsFlags(cmd *cobra.Command, s *engine.Settings) {
	*s = engine.DefaultSettings()
	flags := cmd.Flags()
	flags.Var((*strategyFlag)(&s.GPUStrategy), "gpu-strategy", "how GPU pods choose nodes: binpack or spread")
	flags.Var((*strategyFlag)(&s.CPUStrategy), "cpu-strategy", "how other pods choose nodes: binpack or spread")
	flags.Var((*lengthFlag)(&s.PreemptMinRuntime), "preempt-min-runtime", "preemptMinRuntime of queues that set and inherit none")
	flags.Var((*lengthFlag)(&s.ReclaimMinRuntime), "reclaim-min-runtime", "reclaimMinRuntime of queues that set and inherit none")
	for _, name := range []string{"gpu-strategy", "cpu-strategy"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(strategyNames, cobra.ShellCompDirectiveNoFileComp))
	}
}

var strategyNames = []string{engine.BinPack: "binpack", engine.Spread: "spread"}

type strategyFlag engine.Strategy

func (f *strategyFlag) Type() string   { return "string" }
func (f *strategyFlag) String() string { return strategyNames[*f] }

func (f *strategyFlag) Set(text string) error {
	i := slices.Index(strategyNames, text)
	if i < 0 {
		return errors.New("use binpack or spread")
	}
	*f = strategyFlag(i)
	return nil
}

// lengthFlag is a duration that cannot be negative.
type lengthFlag time.Duration

func (f *lengthFlag) Type() string   { return "duration" }
func (f *lengthFlag) String() string { return time.Duration(*f).String() }

func (f *lengthFlag) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return errors.New("use a duration such as 90s or 1h30m")
	}
	*f = lengthFlag(d)
	return nil
}
