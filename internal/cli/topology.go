package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/kube"
)

// topologySettle is how long --watch lets changes gather. Tests shorten it.
var topologySettle = 5 * time.Second

func newTopologyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "topology", Short: "Find out how the nodes are connected",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newDiscoverCommand())
	return cmd
}

// discoverRun is one run of allot topology discover.
type discoverRun struct {
	source     topologySource
	output     topologyOutput
	connection command.Connection
	selector   string
	interval   time.Duration

	apply, diff, watch bool

	stdin          io.Reader
	stdout, stderr io.Writer
	cluster        *kube.Cluster // nil if the run needs none
	// said holds the notes of this round and the one before, so that --watch repeats none.
	said, saidBefore map[string]bool
}

func newDiscoverCommand() *cobra.Command {
	var d discoverRun
	cmd := &cobra.Command{
		Use:   "discover --provider PROVIDER [--output OUTPUT]",
		Short: "Turn the real fabric into node labels, Topology objects or Slurm files",
		Long: `Read how hosts are connected from a provider, reduce that to a tree, and print it.

The cluster is contacted only with --apply, --diff, --watch, --selector or
--clique-label, or for the provider nvlink. The hosts are then matched to its nodes.`,
		Example: `  allot topology discover --provider infiniband
  allot topology discover --provider infiniband --input fabric.txt --output slurm-tree > topology.conf
  allot topology discover --provider aws --output labels --apply`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d.stdin, d.stdout, d.stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
			if err := d.prepare(cmd); err != nil {
				return err
			}
			if d.source.readsStdin() {
				d.stdin = readUntilDone(cmd.Context(), d.stdin)
			}
			if d.watch {
				d.follow(cmd.Context())
				return nil
			}
			return d.round(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	d.source.addFlags(cmd)
	d.output.addFlags(cmd)
	flags.BoolVar(&d.diff, "diff", false, "show what --apply would change, and change nothing")
	flags.BoolVar(&d.apply, "apply", false, "show what differs in the cluster, and then write it")
	flags.BoolVar(&d.watch, "watch", false, "keep applying, as nodes come and go")
	flags.DurationVar(&d.interval, "interval", 10*time.Minute, "with --watch, the longest time between two discoveries")
	flags.StringVarP(&d.selector, "selector", "l", "", "only the nodes with these labels")
	d.connection.AddFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("diff", "apply")
	return cmd
}

// prepare refuses whatever can be refused before any work is done.
func (d *discoverRun) prepare(cmd *cobra.Command) error {
	if err := d.source.prepare(cmd); err != nil {
		return err
	}
	writes := d.apply || d.diff || d.watch
	if writes && !cmd.Flags().Changed("output") {
		d.output.format = "labels"
	}
	d.output.keys.Clique = d.source.cliqueLabel
	if err := d.output.prepare(cmd); err != nil {
		return err
	}
	switch {
	case writes && !d.output.isForCluster():
		return fmt.Errorf("--output %s is only printed; the cluster takes labels, nfd and the slinky outputs", d.output.format)
	case d.watch && !d.apply && !d.diff:
		return errors.New("--watch needs --apply, or --diff to try it out")
	case d.watch && d.source.readsStdin():
		return errors.New("--watch reads its files again and again, so none can be standard input")
	case d.interval < time.Second:
		return errors.New("--interval must be at least 1s")
	case !writes && d.selector == "" && d.source.cliqueLabel == "":
		return nil
	case d.source.nodes != nil:
		return errors.New("--nodes is for use without a cluster; --selector picks a cluster's nodes")
	}
	config, err := d.connection.Config()
	if err == nil {
		d.cluster, err = kube.Connect(config, d.selector)
	}
	return err
}

func (d *discoverRun) follow(ctx context.Context) {
	w := kube.Watch{Settle: topologySettle, Interval: d.interval, Failed: func(err error) {
		fmt.Fprintf(d.stderr, "error: %s; will try again\n", topology.Printable(err.Error()))
	}}
	if d.output.isSlinky() {
		w.Slinky = &d.output.slinky
	}
	d.cluster.Follow(ctx, w, d.round)
}

// round writes nothing until the provider has been read to its end.
func (d *discoverRun) round(ctx context.Context) (err error) {
	d.saidBefore, d.said = d.said, map[string]bool{}
	var nodes []corev1.Node
	if d.cluster != nil {
		if nodes, err = d.cluster.Nodes(ctx); err != nil {
			return err
		}
		if len(nodes) == 0 {
			return errors.New(strings.TrimSpace("the cluster has no nodes " + d.selector))
		}
	}
	m, err := d.source.discover(ctx, d, nodes)
	if err != nil {
		return err
	}
	d.note("topology: " + m.Summary())
	if d.cluster != nil && d.output.isSlinky() {
		if m, err = d.cluster.SlurmHosts(ctx, d.output.slinky, m); err != nil {
			return err
		}
	}
	if d.apply || d.diff {
		return d.write(ctx, m, nodes)
	}
	text, err := d.output.text(m, d.warn)
	if err == nil {
		_, err = io.WriteString(d.stdout, text)
	}
	return err
}

func (d *discoverRun) write(ctx context.Context, m *topology.Model, nodes []corev1.Node) error {
	changes, err := d.output.plan(ctx, d.cluster, m, nodes, d.warn)
	if err != nil {
		return err
	}
	if len(changes) == 0 {
		d.note("the cluster is up to date")
		return nil
	}
	if err := kube.Show(d.stdout, changes); err != nil {
		return err
	}
	count := english.Plural(len(changes), "object", "objects")
	if d.diff {
		fmt.Fprintln(d.stderr, "--apply would change", count)
		return nil
	}
	if err := kube.Apply(ctx, changes); err != nil {
		return err
	}
	fmt.Fprintln(d.stderr, "changed", count)
	return nil
}

func (d *discoverRun) note(text string) {
	if !d.said[text] && !d.saidBefore[text] {
		fmt.Fprintln(d.stderr, topology.Printable(text))
	}
	d.said[text] = true
}

func (d *discoverRun) warn(format string, args ...any) {
	d.note("warning: " + fmt.Sprintf(format, args...))
}

// flagChoice is a value of --provider or --output, with the flags that mean something only for it and its like.
type flagChoice struct {
	name  string
	flags []string
}

type flagChoices []flagChoice

func (all flagChoices) names() (names []string) {
	for _, c := range all {
		names = append(names, c.name)
	}
	return names
}

func (all flagChoices) addFlag(cmd *cobra.Command, value *string, flag, short, fallback string) {
	cmd.Flags().StringVarP(value, flag, short, fallback, "one of "+strings.Join(all.names(), ", "))
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(all.names(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// check refuses an unknown choice, and a flag that it would silently ignore.
func (all flagChoices) check(cmd *cobra.Command, flag, value string) error {
	i := slices.Index(all.names(), value)
	if i < 0 {
		return fmt.Errorf("--%s must be one of %s, not %s", flag, strings.Join(all.names(), ", "), cmp.Or(topology.Printable(value), "empty"))
	}
	for _, other := range all {
		for _, name := range other.flags {
			if cmd.Flags().Changed(name) && !slices.Contains(all[i].flags, name) {
				return fmt.Errorf("--%s does not apply to --%s %s", name, flag, value)
			}
		}
	}
	return nil
}
