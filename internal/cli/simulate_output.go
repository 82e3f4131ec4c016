package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/sim"
	"allot.sh/allot/internal/sim/report"
)

const progressEvery = 3 * time.Second

// replay creates its files first, so that a bad path does not cost a long replay.
func (o *simulateOptions) replay(cmd *cobra.Command, scenarios []sim.Scenario) (reports []report.Report, err error) {
	err = writeIfNamed(o.runs, func(runs io.Writer) error {
		return writeIfNamed(o.page, func(page io.Writer) error {
			next := time.Now().Add(progressEvery)
			for _, scenario := range scenarios {
				scenario.Progress = func(now time.Duration, ended int) {
					if time.Now().After(next) {
						next = time.Now().Add(progressEvery)
						cmd.PrintErrln(inert.Line(progressLine(&scenario, now, ended)))
					}
				}
				result := sim.Replay(cmd.Context(), scenario)
				if reports = append(reports, report.New(scenario, result, o.warmUp)); o.runs != "" {
					if err := report.WriteRuns(runs, result); err != nil {
						return err
					}
				}
				if result.Ending == sim.Interrupted {
					break
				}
				if result.End < o.warmUp {
					cmd.PrintErrf("warning: the replay ended after %s, within the warm-up\n", result.End.Round(time.Second))
				}
			}
			return report.WriteHTML(page, reports)
		})
	})
	return reports, err
}

func writeIfNamed(path string, write func(io.Writer) error) error {
	if path == "" {
		return write(io.Discard)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

func progressLine(scenario *sim.Scenario, now time.Duration, ended int) string {
	line := fmt.Sprintf("day %.1f", now.Hours()/24)
	if scenario.Until > 0 {
		line += fmt.Sprintf(" of %.1f", scenario.Until.Hours()/24)
	}
	if scenario.Policy != "" {
		line = scenario.Policy + ": " + line
	}
	return fmt.Sprintf("%s, %d of %d jobs ended", line, ended, len(scenario.Jobs))
}

func printReports(out io.Writer, reports []report.Report, form string) (err error) {
	var shown interface{ Text() string } = reports[0]
	if len(reports) > 1 {
		shown = report.Comparison{Policies: reports}
	}
	var text []byte
	switch form {
	case "json":
		text, err = json.MarshalIndent(shown, "", "  ")
		text = append(text, '\n')
	case "yaml":
		text, err = yaml.Marshal(shown)
	default:
		text = []byte(shown.Text())
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}
