package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/infiniband"
	"allot.sh/allot/internal/topology/kube"
	"allot.sh/allot/internal/topology/remote"
	"allot.sh/allot/internal/topology/slurm"
)

var topologyProviders = flagChoices{
	{"infiniband", []string{"input", "command", "name-map"}},
	{"nvlink", nil},
	{"aws", []string{"name-map", "endpoint", "ca-file", "instance-credentials", "region"}},
	{"gcp", []string{"name-map", "endpoint", "ca-file", "instance-credentials", "zone", "project"}},
	{"oci", []string{"name-map", "endpoint", "ca-file", "instance-credentials", "region", "compartment"}},
	{"netq", []string{"name-map", "endpoint", "ca-file"}},
	{"slurm", []string{"input"}},
	{"json", []string{"input"}},
}

// topologySource is the flags that say where a topology comes from.
type topologySource struct {
	provider, nameMap, command string
	hostlist, cliqueLabel      string
	inputs                     []string
	remote                     remote.Options

	words, nodes []string // of the command and the hostlist
}

func (s *topologySource) addFlags(cmd *cobra.Command) {
	topologyProviders.addFlag(cmd, &s.provider, "provider", "", "")
	flags := cmd.Flags()
	flags.StringArrayVar(&s.inputs, "input", nil, "file to read, or - for standard input; infiniband takes one for each fabric")
	flags.StringVar(&s.command, "command", "ibnetdiscover", "what infiniband runs when there is no --input")
	flags.StringVar(&s.nameMap, "name-map", "", "file of GUIDs or instance IDs, each followed by a name")
	flags.StringVar(&s.hostlist, "nodes", "", "without a cluster, only these hosts, such as gpu[01-64]")
	flags.StringVar(&s.cliqueLabel, "clique-label", "", "take the accelerator domains from this node label (nvlink: "+kube.CliqueLabel+")")
	flags.StringSliceVar(&s.remote.Regions, "region", nil, "regions of aws or oci (default: those of the nodes, or of the credentials)")
	flags.StringSliceVar(&s.remote.Regions, "zone", nil, "zones of gcp (default: those of the nodes)")
	flags.StringVar(&s.remote.Project, "project", "", "project of gcp (default: that of the nodes, or of the credentials)")
	flags.StringVar(&s.remote.Project, "compartment", "", "compartment of oci (default: the tenancy)")
	flags.BoolVar(&s.remote.InstanceCredentials, "instance-credentials", false, "allow asking this machine's metadata service for cloud credentials")
	flags.StringVar(&s.remote.Endpoint, "endpoint", "", "URL of NetQ, or one to use in place of the cloud's own")
	flags.StringVar(&s.remote.CAFile, "ca-file", "", "certificates to trust for the endpoint, in place of the system's")
	cmd.MarkFlagsMutuallyExclusive("input", "command")
}

func (s *topologySource) prepare(cmd *cobra.Command) (err error) {
	if err := topologyProviders.check(cmd, "provider", s.provider); err != nil {
		return err
	}
	if (s.provider == "slurm" || s.provider == "json") && len(s.inputs) != 1 {
		return fmt.Errorf("--provider %s needs one --input", s.provider)
	}
	if s.nameMap == "-" && slices.Contains(s.inputs, "-") {
		return errors.New("--input and --name-map cannot both be standard input")
	}
	if s.provider == "nvlink" {
		s.cliqueLabel = cmp.Or(s.cliqueLabel, kube.CliqueLabel)
	}
	if s.words, err = shellquote.Split(s.command); err != nil || len(s.words) == 0 {
		return fmt.Errorf("--command %q is not a program and its arguments", s.command)
	}
	if s.nodes, err = slurm.Expand(s.hostlist); err != nil {
		return fmt.Errorf("--nodes: %w", err)
	}
	return nil
}

func (s *topologySource) readsStdin() bool { return s.nameMap == "-" || slices.Contains(s.inputs, "-") }

// discover returns the provider's model, cut down to the nodes if any are given.
func (s *topologySource) discover(ctx context.Context, d *discoverRun, nodes []corev1.Node) (*topology.Model, error) {
	m, err := s.read(ctx, d, nodes)
	if err != nil {
		return nil, err
	}
	names := slices.Clone(s.nodes)
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	if names == nil {
		return m, nil
	}
	m = m.Match(names, d.warn)
	if s.cliqueLabel != "" {
		cliques := kube.Cliques(nodes, s.cliqueLabel)
		if len(cliques) == 0 {
			d.warn("no node has the label %s", s.cliqueLabel)
		}
		for i := range m.Hosts {
			m.Hosts[i].Domain, m.Hosts[i].SubDomain = cliques[m.Hosts[i].Name], ""
		}
	}
	var unknown []string
	for _, h := range m.Hosts {
		if h.Leaf == "" && h.Domain == "" {
			unknown = append(unknown, h.Name)
		}
	}
	topology.Warn(d.warn).List("nodes that the provider knows nothing about", unknown)
	return m, nil
}

func (s *topologySource) read(ctx context.Context, d *discoverRun, nodes []corev1.Node) (*topology.Model, error) {
	names, err := s.readNameMap(d.stdin)
	if err != nil {
		return nil, err
	}
	var inputs []topology.Input
	for _, path := range s.inputs {
		in, closer, err := openTopologyInput(path, d.stdin)
		if err != nil {
			return nil, err
		}
		defer closer.Close()
		inputs = append(inputs, in)
	}
	o := s.remote
	o.Names, o.Warn = names, d.warn
	for _, node := range nodes {
		o.Nodes = append(o.Nodes, remote.Node{Name: node.Name, ProviderID: node.Spec.ProviderID})
	}
	switch s.provider {
	case "infiniband":
		return s.readInfiniBand(ctx, d, inputs, names)
	case "aws":
		return remote.AWS(ctx, o)
	case "gcp":
		return remote.GCP(ctx, o)
	case "oci":
		return remote.OCI(ctx, o)
	case "netq":
		return remote.NetQ(ctx, o)
	case "slurm":
		return slurm.Read(inputs[0], d.warn)
	case "json":
		return topology.ReadJSON(inputs[0], d.warn)
	}
	return new(topology.Model), nil // nvlink has no fabric, and its domains come from the nodes
}

func (s *topologySource) readInfiniBand(ctx context.Context, d *discoverRun, inputs []topology.Input, names topology.NameMap) (*topology.Model, error) {
	if inputs == nil {
		output, err := infiniband.Run(ctx, s.words, d.warn)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, output)
	}
	m, counts, err := infiniband.Read(inputs, names, d.warn)
	if err == nil {
		d.note("fabric: " + counts.String())
	}
	return m, err
}

func (s *topologySource) readNameMap(stdin io.Reader) (topology.NameMap, error) {
	if s.nameMap == "" {
		return nil, nil
	}
	in, closer, err := openTopologyInput(s.nameMap, stdin)
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return topology.ReadNameMap(in)
}

// readUntilDone lets Ctrl-C end a read that is waiting on a silent terminal or pipe.
func readUntilDone(ctx context.Context, source io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(w, source)
		w.CloseWithError(err)
	}()
	return r
}

func openTopologyInput(path string, stdin io.Reader) (topology.Input, io.Closer, error) {
	if path == "-" {
		return topology.Input{Name: "standard input", Reader: stdin}, io.NopCloser(nil), nil
	}
	file, err := os.Open(path)
	return topology.Input{Name: path, Reader: file}, file, err
}
