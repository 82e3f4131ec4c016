package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/sim"
	"allot.sh/allot/internal/sim/report"
	"allot.sh/allot/internal/sim/trace"
)

type simulateOptions struct {
	sources      sim.Sources
	until, grace time.Duration
	runs, output string
	settings     engine.Settings
}

var reportForms = []string{"table", "json", "yaml"}

func newSimulateCommand() *cobra.Command {
	var o simulateOptions
	cmd := &cobra.Command{
		Use:   "simulate",
		Short: "Replay a trace of jobs through the scheduler in virtual time",
		Long: `Replay a trace of jobs through the scheduler in virtual time, and print occupancy,
waits, evictions and each queue's share. It needs no cluster. Without --trace it
replays a generated example.

A trace is a CSV file with the columns job, queue, submit, duration, pods and gpus,
and optionally priority, cpu, memory_mib and models. Times are in seconds, and sizes
are per pod. Any one input may be -, for standard input.`,
		Example: `  allot simulate
  allot simulate --trace jobs.csv --nodes 22x8
  allot simulate --trace jobs.csv --nodes nodes.csv -f queues.yaml --until 720h --runs runs.csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.sources.Trace, "trace", "", "`file` of jobs to replay")
	flags.StringVar(&o.sources.Nodes, "nodes", "", "CSV `file` with the columns node and gpus, or COUNTxGPUS such as 22x8")
	flags.StringArrayVarP(&o.sources.Manifests, "filename", "f", nil, "`file` of Queue manifests; may be repeated (default: equal quotas for the trace's queues)")
	flags.DurationVar(&o.until, "until", 0, "stop at this time of the trace, such as 720h (default: when nothing more can happen)")
	flags.DurationVar(&o.grace, "grace", 30*time.Second, "how long an evicted job still holds its GPUs")
	flags.StringVar(&o.runs, "runs", "", "also write a CSV `file` with a row for each time a job held GPUs")
	choice := func(value *string, name, shorthand, initial, usage string, choices []string) {
		flags.StringVarP(value, name, shorthand, initial, usage+": "+strings.Join(choices, ", "))
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
	}
	choice(&o.sources.Format, "format", "", "csv", "format of the trace", trace.Formats())
	addSettingsFlags(cmd, &o.settings)
	choice(&o.output, "output", "o", "table", "form of the report", reportForms)
	return cmd
}

func (o *simulateOptions) run(cmd *cobra.Command) error {
	if err := o.check(cmd); err != nil {
		return err
	}
	scenario, err := o.load(cmd)
	if err != nil {
		return err
	}
	result, err := o.replay(cmd.Context(), scenario)
	if err != nil {
		return err
	}
	if o.sources.Trace == "" {
		cmd.PrintErrf("%s\n\n", sim.ExampleNote)
	}
	text, err := encodeReport(report.New(scenario, result), o.output)
	if err != nil {
		return err
	}
	if _, err := cmd.OutOrStdout().Write(text); err != nil {
		return err
	}
	if result.Ending == sim.Interrupted {
		return errors.New("interrupted: the report covers only the time simulated so far")
	}
	return nil
}

func (o *simulateOptions) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case !slices.Contains(reportForms, o.output):
		return fmt.Errorf("--output %q: use table, json or yaml", o.output)
	case given("until") && (o.until <= 0 || o.until > trace.MaxTime):
		return errors.New("--until must be more than 0 and at most 100 years")
	case o.grace < 0 || o.grace > 24*time.Hour:
		return errors.New("--grace must be between 0 and 24h")
	case (given("trace") || given("format")) && o.sources.Trace == "":
		return errors.New("--trace must name a file of jobs")
	case (given("trace") || given("nodes")) && o.sources.Nodes == "":
		return errors.New("--nodes must name a CSV file, or be COUNTxGPUS such as 22x8")
	case o.runs == "-":
		return errors.New("--runs must name a file: the report takes standard output")
	case o.sources.Include(o.runs):
		return fmt.Errorf("--runs %s would overwrite an input", o.runs)
	}
	return nil
}

// load reads in the background, so that Ctrl-C ends even a read that blocks.
func (o *simulateOptions) load(cmd *cobra.Command) (sim.Scenario, error) {
	var scenario sim.Scenario
	var warnings []string
	done := make(chan error, 1)
	go func() {
		var err error
		scenario, err = o.sources.Load(cmd.InOrStdin(), func(warning string) { warnings = append(warnings, warning) })
		done <- err
	}()
	select {
	case <-cmd.Context().Done():
		return sim.Scenario{}, errors.New("interrupted while reading")
	case err := <-done:
		if err != nil {
			return sim.Scenario{}, err
		}
	}
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", warning)
	}
	scenario.Until, scenario.Grace = o.until, o.grace
	scenario.Settings = o.settings
	return scenario, nil
}

// replay creates the file of runs first, so that a bad path does not cost a long replay.
func (o *simulateOptions) replay(ctx context.Context, scenario sim.Scenario) (sim.Result, error) {
	if o.runs == "" {
		return sim.Replay(ctx, scenario), nil
	}
	file, err := os.Create(o.runs)
	if err != nil {
		return sim.Result{}, err
	}
	result := sim.Replay(ctx, scenario)
	err = report.WriteRuns(file, result)
	return result, cmp.Or(err, file.Close())
}

func encodeReport(r report.Report, form string) ([]byte, error) {
	switch form {
	case "json":
		text, err := json.MarshalIndent(r, "", "  ")
		return append(text, '\n'), err
	case "yaml":
		return yaml.Marshal(r)
	default:
		return []byte(r.Text()), nil
	}
}
