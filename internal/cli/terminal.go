package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/inspect/view"
)

// printRow writes cells separated by tabs. An empty one is a dash.
func printRow(out io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(inert.Line(cell), "-")
	}
	fmt.Fprintln(out, strings.Join(cells, "\t"))
}

// printWrapped writes a paragraph after a prefix, with later lines indented as far.
func printWrapped(out io.Writer, prefix, text string) {
	const width = 100
	line, indent := prefix, strings.Repeat(" ", len(prefix))
	for paragraph := range strings.Lines(text) {
		for word := range strings.FieldsSeq(paragraph) {
			switch {
			case len(line) == len(indent):
			case len(line)+1+len(word) > width:
				fmt.Fprintln(out, line)
				line = indent
			default:
				line += " "
			}
			line += inert.Terminal(word)
		}
		fmt.Fprintln(out, line)
		line = indent
	}
}

// amount writes GPUs, cores or hours to two decimals at most.
func amount(figure float64) string {
	if figure == view.Unlimited {
		return "unlimited"
	}
	return strconv.FormatFloat(math.Round(figure*100)/100, 'f', -1, 64)
}

func gibibytes(bytes int64) string {
	if bytes == view.Unlimited {
		return "unlimited"
	}
	return amount(math.Round(float64(bytes)/(1<<30)*10)/10) + "Gi"
}

func age(since, now time.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(max(now.Sub(since), 0))
}

// moment writes a time in the user's zone, and how far off it is.
func moment(t, now time.Time) string {
	if t.After(now) {
		return fmt.Sprintf("%s (in %s)", t.Local().Format(time.RFC3339), age(now, t))
	}
	return fmt.Sprintf("%s (%s ago)", t.Local().Format(time.RFC3339), age(t, now))
}
