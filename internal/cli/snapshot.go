package cli

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"allot.sh/allot/internal/engine"
	"allot.sh/allot/internal/inspect/inert"
	"allot.sh/allot/internal/inspect/snapshot"
	"allot.sh/allot/internal/kube/install"
)

func newSnapshotCommand() *cobra.Command {
	var source clusterSource
	var hideNames bool
	cmd := &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Save what the scheduler knows of a cluster, for allot simulate",
		Long: `Save the facts that the scheduler decides from: nodes, queues, budgets, usage, and each
pod's size and placement rules. The file holds no commands, images, environment, volumes or
annotations, and only those labels of pods that some rule asks about. It only reads the cluster.
Without FILE, the snapshot goes to standard output.`,
		Example: `  allot snapshot monday.json
  allot simulate --snapshot monday.json -f proposal.yaml
  allot snapshot --hide-names > puzzle.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			facts, err := source.facts(cmd)
			if err != nil {
				return err
			}
			if len(args) == 0 || args[0] == "-" {
				return snapshot.Write(cmd.OutOrStdout(), *facts, hideNames)
			}
			var text bytes.Buffer
			if err := snapshot.Write(&text, *facts, hideNames); err != nil {
				return err
			}
			if err := os.WriteFile(args[0], text.Bytes(), 0o600); err != nil {
				return err
			}
			cmd.PrintErrf("Saved %s (nodes: %d, queues: %d, pods: %d)\n", inert.Line(args[0]), len(facts.Nodes), len(facts.Queues), len(facts.Pods))
			return nil
		},
	}
	source.addFlags(cmd)
	cmd.Flags().BoolVar(&hideNames, "hide-names", false, "replace every name and label by a number, and leave out free text")
	return cmd
}

// clusterSource finds a cluster to read as a whole.
type clusterSource struct{ observeFlags }

func (s *clusterSource) addFlags(cmd *cobra.Command) {
	s.AddFlags(cmd)
	cmd.Flags().StringVar(&s.allotNamespace, "allot-namespace", install.DefaultNamespace, "Allot's own namespace")
}

// facts refuses a cluster of which so little can be read that a replay would mislead.
func (s *clusterSource) facts(cmd *cobra.Command) (*engine.Snapshot, error) {
	observer, err := s.connect(cmd.Context())
	if err != nil {
		return nil, err
	}
	replica, err := observer.load(cmd.Context())
	if err != nil {
		return nil, err
	}
	state := replica.State()
	switch unread := strings.Join(state.Unread, ", "); {
	case state.Partial():
		return nil, fmt.Errorf("the whole cluster must be read, and you may not list everywhere: %s", unread)
	case unread != "":
		cmd.PrintErrln("warning: left out, since you may not list them everywhere:", unread)
	}
	return &state.Facts, nil
}
