package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"
	"time"

	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/sim"
)

// WriteRuns writes a CSV row for each run, job by job in order of submission.
func WriteRuns(w io.Writer, result sim.Result) error {
	writer := csv.NewWriter(w)
	if err := writer.Write([]string{"job", "start", "end", "outcome", "placement"}); err != nil {
		return err
	}
	for _, job := range result.Jobs {
		for _, run := range job.Runs {
			end := ""
			if run.Outcome != sim.Running {
				end = exactSeconds(run.End)
			}
			row := []string{inert.Cell(job.Name), exactSeconds(run.Start), end, string(run.Outcome), inert.Cell(strings.Join(run.Places, ";"))}
			if err := writer.Write(row); err != nil {
				return err
			}
		}
	}
	writer.Flush()
	return writer.Error()
}

func exactSeconds(d time.Duration) string {
	text := fmt.Sprintf("%d.%09d", d/time.Second, d%time.Second)
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}
