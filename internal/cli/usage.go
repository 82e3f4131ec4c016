package cli

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/scheduler/usage"
)

var usageKeys, usageFormats = []string{"day", "queue", "user"}, []string{"table", "json", "yaml", "csv"}

type usageOptions struct {
	command.Connection
	allotNamespace, queue, user, output string
	by                                  []string
	days                                int
	from, to                            dateFlag
}

// usageReport is the output in JSON. Its days are in UTC, and both count.
type usageReport struct {
	Version int    `json:"version"`
	From    string `json:"from"`
	To      string `json:"to"`
	// Through is when the last record among those days ends.
	Through time.Time   `json:"through,omitzero"`
	Items   []usage.Row `json:"items"`
	Total   usage.Row   `json:"total"`
	// Unread names the records that are left out, since they cannot be read.
	Unread []string `json:"unread,omitempty"`
}

func newUsageCommand() *cobra.Command {
	var o usageOptions
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show GPU-hours by queue, user and day",
		Long:  "Show GPU-hours by queue, user and day, from the ledger that the scheduler stores once a minute.\nDays are in UTC.",
		Example: `  allot usage
  allot usage --queue vision --by day --days 30
  allot usage --by day,queue,user --from 2026-11-01 --to 2026-11-30 -o csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := o.complete(); err != nil {
				return err
			}
			report, err := o.report(cmd)
			if err != nil {
				return err
			}
			return o.print(cmd.OutOrStdout(), cmd.ErrOrStderr(), report)
		},
	}
	o.AddFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.allotNamespace, "allot-namespace", install.DefaultNamespace, "Allot's own namespace")
	flags.StringSliceVar(&o.by, "by", []string{"queue", "user"}, "what to keep apart: any of "+strings.Join(usageKeys, ", "))
	flags.StringVarP(&o.queue, "queue", "q", "", "only this queue and those below it")
	flags.StringVar(&o.user, "user", "", `only this user; "" for work that names none`)
	flags.IntVar(&o.days, "days", 7, "how many days, ending with --to")
	flags.Var(&o.from, "from", "the first day, such as 2026-11-01")
	flags.Var(&o.to, "to", "the last day (default today)")
	flags.StringVarP(&o.output, "output", "o", "table", strings.Join(usageFormats, ", "))
	cmd.MarkFlagsMutuallyExclusive("days", "from")
	for name, choices := range map[string][]string{"by": usageKeys, "output": usageFormats} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	}
	return cmd
}

// complete checks the flags, and fills in the days that they leave open.
func (o *usageOptions) complete() error {
	for i, key := range o.by {
		if o.by[i] = strings.ToLower(strings.TrimSpace(key)); !slices.Contains(usageKeys, o.by[i]) {
			return fmt.Errorf("--by has %q, not one of %s", key, strings.Join(usageKeys, ", "))
		}
	}
	if o.to.IsZero() {
		o.to.Time = usage.StartOfDay(time.Now())
	}
	if o.from.IsZero() {
		o.from.Time = o.to.AddDate(0, 0, 1-min(o.days, 36500))
	}
	switch {
	case len(o.by) == 0:
		return errors.New("--by needs at least one of " + strings.Join(usageKeys, ", "))
	case !slices.Contains(usageFormats, o.output):
		return fmt.Errorf("--output is %q, not one of %s", o.output, strings.Join(usageFormats, ", "))
	case o.days < 1:
		return errors.New("--days must be 1 or more")
	case o.from.After(o.to.Time):
		return fmt.Errorf("--from %s is after the last day, %s", &o.from, &o.to)
	}
	return nil
}

func (o *usageOptions) report(cmd *cobra.Command) (*usageReport, error) {
	config, err := o.Config()
	if err != nil {
		return nil, err
	}
	c, err := kube.Connect(kube.ReadOnly(config), slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 4*requestTimeout)
	defer cancel()
	days, faults, err := usage.Fetch(ctx, c.Kube, o.allotNamespace, o.from.Time, o.to.Time)
	if err != nil {
		return nil, err
	}
	inQueue, err := o.queueFilter(ctx, c, days)
	if err != nil {
		return nil, err
	}
	anyUser := !cmd.Flags().Changed("user")
	query := usage.Query{
		ByDay: slices.Contains(o.by, "day"), ByQueue: slices.Contains(o.by, "queue"), ByUser: slices.Contains(o.by, "user"),
		Keep: func(queue, user string) bool { return inQueue(queue) && (anyUser || user == o.user) },
	}
	report := &usageReport{Version: 1, From: o.from.String(), To: o.to.String()}
	if report.Items, report.Total = query.Rows(days); len(days) > 0 {
		report.Through = days[len(days)-1].Through.Truncate(time.Second)
	}
	for _, fault := range faults {
		report.Unread = append(report.Unread, fault.Record.Name)
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", inert.Line(fault.String()))
	}
	return report, nil
}

// queueFilter goes by today's tree. A queue that has been deleted is found by its own name alone.
func (o *usageOptions) queueFilter(ctx context.Context, c *kube.Clients, days []*usage.Day) (func(string) bool, error) {
	if o.queue == "" {
		return func(string) bool { return true }, nil
	}
	var queues v2.QueueList
	client, err := c.CustomClient(v2.GroupVersion, v2.AddToScheme)
	if err == nil {
		err = client.Get().Resource(v2.Resource.Resource).Do(ctx).Into(&queues)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list the queues: %w", err)
	}
	known, children := map[string]bool{}, map[string][]string{}
	for _, q := range queues.Items {
		known[q.Name], children[q.Spec.ParentQueue] = true, append(children[q.Spec.ParentQueue], q.Name)
	}
	for _, d := range days {
		for _, e := range d.Entries {
			known[e.Queue] = true
		}
	}
	if !known[o.queue] {
		return nil, notFound("queue", o.queue, slices.Sorted(maps.Keys(known)))
	}
	below := map[string]bool{}
	for next := []string{o.queue}; len(next) > 0; next = next[1:] {
		if !below[next[0]] {
			below[next[0]], next = true, append(next, children[next[0]]...)
		}
	}
	return func(queue string) bool { return below[queue] }, nil
}

func (o *usageOptions) print(out, notes io.Writer, r *usageReport) error {
	keys := slices.DeleteFunc(slices.Clone(usageKeys), func(key string) bool { return !slices.Contains(o.by, key) })
	cells := func(row usage.Row, text func(string) string, number func(float64) string) (cells []string) {
		for _, key := range keys {
			cells = append(cells, text(map[string]string{"day": row.Day, "queue": row.Queue, "user": row.User}[key]))
		}
		return append(cells, number(row.GPU), number(row.Charged), number(row.CPU), number(row.Memory))
	}
	if o.output == "csv" {
		rows := [][]string{slices.Concat(keys, []string{"gpu_hours", "charged_gpu_hours", "cpu_core_hours", "memory_gib_hours"})}
		for _, row := range r.Items {
			rows = append(rows, cells(row, func(cell string) string { return inert.Cell(inert.Line(cell)) }, func(hours float64) string { return strconv.FormatFloat(hours, 'f', -1, 64) }))
		}
		return csv.NewWriter(out).WriteAll(rows)
	}
	format := command.Format(o.output)
	return format.Print(out, r, func(out io.Writer) {
		if len(r.Items) == 0 {
			fmt.Fprintf(notes, "No usage found from %s to %s.\n", r.From, r.To)
			return
		}
		fmt.Fprintf(notes, "From %s to %s (UTC), as stored at %s\n", r.From, r.To, r.Through.Format(time.RFC3339))
		printRow(out, append(strings.Fields(strings.ToUpper(strings.Join(keys, " "))), "GPU-HOURS", "CHARGED", "CORE-HOURS", "GIB-HOURS")...)
		for _, row := range r.Items {
			printRow(out, cells(row, inert.Line, amount)...)
		}
		total := cells(r.Total, func(string) string { return " " }, amount)
		total[0] = "TOTAL"
		printRow(out, total...)
	})
}

// dateFlag is a day in UTC.
type dateFlag struct{ time.Time }

func (f *dateFlag) Type() string { return "date" }

func (f *dateFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.DateOnly)
}

func (f *dateFlag) Set(text string) (err error) {
	if f.Time, err = time.Parse(time.DateOnly, text); err != nil {
		return errors.New("use a date such as 2026-11-01")
	}
	return nil
}
