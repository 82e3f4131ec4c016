package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/draw"
	"allot.sh/allot/internal/topology/kube"
	"allot.sh/allot/internal/topology/slurm"
)

var topologyOutputs = flagChoices{
	{"tree", nil},
	{"svg", nil},
	{"json", nil},
	{"labels", []string{"name", "tier-labels", "domain-label", "sub-domain-label"}},
	{"nfd", []string{"namespace"}},
	{"slurm-tree", nil},
	{"slurm-block", []string{"block-sizes", "block-name"}},
	{"slurm-yaml", []string{"block-sizes", "block-name", "slurm-topology"}},
	{"slinky-tree", []string{"namespace", "name", "slurmd-selector"}},
	{"slinky-block", []string{"namespace", "name", "slurmd-selector", "block-sizes", "block-name"}},
	{"slinky-yaml", []string{"namespace", "name", "slurmd-selector", "block-sizes", "block-name", "slurm-topology"}},
}

// topologyOutput is the flags that say what becomes of a topology.
type topologyOutput struct {
	format, name, namespace string
	keys                    kube.Keys
	blockName               string
	topologies              []string

	blocks slurm.Blocks
	named  []slurm.Named
	slinky kube.Slinky
}

func (o *topologyOutput) addFlags(cmd *cobra.Command) {
	topologyOutputs.addFlag(cmd, &o.format, "output", "o", "tree")
	flags := cmd.Flags()
	flags.StringVar(&o.name, "name", "", "name of the Topology (default fabric), or of Slinky's ConfigMap (default slurm-topology)")
	flags.StringVarP(&o.namespace, "namespace", "n", "", "namespace for nfd (default node-feature-discovery) or Slinky (default slurm)")
	flags.StringSliceVar(&o.keys.Tiers, "tier-labels", nil, "label keys of the tiers, from the leaf outwards (default "+kube.TierPrefix+"0 and so on)")
	flags.StringVar(&o.keys.Domain, "domain-label", kube.DomainLabel, "label key of the accelerator domain")
	flags.StringVar(&o.keys.SubDomain, "sub-domain-label", kube.SubDomainLabel, "label key of the accelerator sub-domain")
	flags.IntSliceVar(&o.blocks.Sizes, "block-sizes", nil, "Slurm's BlockSizes, such as 18,36 (default: from the domains)")
	flags.StringVar(&o.blockName, "block-name", "", `name blocks after their hosts: REGEXP=FORMAT, such as 'r(\d+)n=rack${1}'`)
	flags.StringArrayVar(&o.topologies, "slurm-topology", nil, "an entry of topology.yaml: NAME=tree|block|flat[:HOSTLIST]; the first is the default")
	flags.StringVar(&o.slinky.Selector, "slurmd-selector", "app.kubernetes.io/name=slurmd", "labels of Slinky's slurmd pods")
}

func (o *topologyOutput) prepare(cmd *cobra.Command) error {
	if err := topologyOutputs.check(cmd, "output", o.format); err != nil {
		return err
	}
	if o.isSlinky() {
		o.name, o.namespace = cmp.Or(o.name, "slurm-topology"), cmp.Or(o.namespace, "slurm")
		o.slinky.ConfigMap, o.slinky.Namespace = o.name, o.namespace
	}
	o.name, o.namespace = cmp.Or(o.name, "fabric"), cmp.Or(o.namespace, "node-feature-discovery")
	if faults := validation.IsDNS1123Subdomain(o.name + kube.AcceleratorSuffix); faults != nil || strings.HasSuffix(o.name, "-") {
		return fmt.Errorf("--name %q must be lower-case letters and digits, with - or . between them", o.name)
	}
	if faults := validation.IsDNS1123Label(o.namespace); faults != nil {
		return fmt.Errorf("--namespace %q: %s", o.namespace, faults[0])
	}
	if err := o.keys.Check(); err != nil {
		return err
	}
	return o.prepareSlurm()
}

func (o *topologyOutput) prepareSlurm() (err error) {
	if o.blockName != "" {
		cut := strings.LastIndex(o.blockName, "=")
		if cut < 0 {
			return fmt.Errorf("--block-name %q is not REGEXP=FORMAT", o.blockName)
		}
		o.blocks.Format = o.blockName[cut+1:]
		if o.blocks.Pattern, err = regexp.Compile(o.blockName[:cut]); err != nil {
			return fmt.Errorf("--block-name: %w", err)
		}
	}
	for _, text := range o.topologies {
		named, err := slurm.ParseNamed(text)
		if err != nil {
			return fmt.Errorf("--slurm-topology: %w", err)
		}
		o.named = append(o.named, named)
	}
	return o.blocks.Check()
}

func (o *topologyOutput) isSlinky() bool { return strings.HasPrefix(o.format, "slinky-") }

func (o *topologyOutput) isForCluster() bool {
	return o.format == "labels" || o.format == "nfd" || o.isSlinky()
}

func (o *topologyOutput) text(m *topology.Model, warn topology.Warn) (string, error) {
	switch o.format {
	case "tree":
		return draw.Text(m), nil
	case "svg":
		return draw.SVG(m), nil
	case "json":
		return m.JSON()
	case "labels", "nfd":
		labels, err := kube.NewLabels(m, o.keys, warn)
		if err != nil {
			return "", err
		}
		if o.format == "nfd" {
			return labels.Features(o.namespace, warn).Manifests()
		}
		return labels.Manifests(o.name)
	}
	file, text, err := o.slurmFile(m, warn)
	if err != nil || !o.isSlinky() {
		return text, err
	}
	return o.slinky.Manifest(file, text)
}

func (o *topologyOutput) slurmFile(m *topology.Model, warn topology.Warn) (file, text string, err error) {
	file = "topology.conf"
	switch _, form, _ := strings.Cut(o.format, "-"); form {
	case "tree":
		text, err = slurm.Tree(m, warn)
	case "block":
		text, err = o.blocks.Conf(m, warn)
	default:
		file = "topology.yaml"
		text, err = slurm.YAML(m, o.named, o.blocks, warn)
	}
	return file, text, err
}

func (o *topologyOutput) plan(ctx context.Context, cluster *kube.Cluster, m *topology.Model, nodes []corev1.Node, warn topology.Warn) ([]kube.Change, error) {
	if o.isSlinky() {
		file, text, err := o.slurmFile(m, warn)
		if err != nil {
			return nil, err
		}
		return cluster.PlanConfigMap(ctx, o.slinky, file, text)
	}
	labels, err := kube.NewLabels(m, o.keys, warn)
	if err != nil {
		return nil, err
	}
	if o.format == "nfd" {
		return cluster.PlanFeatures(ctx, labels.Features(o.namespace, warn), warn)
	}
	return cluster.PlanLabels(ctx, labels, nodes, o.name, warn)
}
