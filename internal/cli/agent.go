package cli

import (
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/nodeagent"
	"allot.sh/allot/internal/nodeagent/gpu"
	"allot.sh/allot/internal/nodeagent/mps"
)

// hostFlags say where a node's parts are. The chart mounts them at the defaults.
type hostFlags struct {
	host nodeagent.Host
	mps  bool
}

// withHost makes the body of a command that needs the driver.
func (f *hostFlags) withHost(run func(*cobra.Command, nodeagent.Host, *slog.Logger) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) (err error) {
		host := f.host
		if host.Driver, err = gpu.Open(); err != nil {
			return err
		}
		defer host.Driver.Close()
		if host.Proc = "/proc"; f.mps {
			host.MPS = mps.Dir
		}
		return run(cmd, host, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
	}
}

func newAgentCommand() *cobra.Command {
	var cluster command.Connection
	var node hostFlags
	o := nodeagent.Options{IdleAfter: 5 * time.Minute}
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Deliver, enforce and measure GPU fractions on one node",
		Long: `Give each fractional container on this node its GPU and its memory limits, and
measure how GPUs are used. The Helm chart runs this on every GPU node.

It needs NVML, which Allot's container image is built with and its archives are not.`,
		Args: cobra.NoArgs,
		RunE: node.withHost(func(cmd *cobra.Command, host nodeagent.Host, log *slog.Logger) error {
			if o.Node == "" {
				return errors.New("--node must name this machine's Node")
			}
			config, err := cluster.Config()
			if err != nil {
				return err
			}
			if o.Kube, err = kubernetes.NewForConfig(config); err != nil {
				return err
			}
			o.Host, o.Log = host, log
			return nodeagent.Run(cmd.Context(), o)
		}),
	}
	cluster.AddFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.Node, "node", "", "name of this machine's Node")
	flags.StringVarP(&o.Namespace, "namespace", "n", install.DefaultNamespace, "Allot's own namespace")
	flags.StringVar(&o.Listen, "listen", "", "address for /metrics, /healthz and /readyz, such as :2112 (loopback) or 0.0.0.0:2112")
	flags.Var((*lengthFlag)(&o.IdleAfter), "idle-after", "how long a pod leaves its GPUs unused before it is reported as idle")
	flags = cmd.PersistentFlags()
	flags.StringVar(&node.host.Cgroups, "cgroup-dir", "/sys/fs/cgroup", "where the node's cgroup v2 is mounted")
	flags.StringVar(&node.host.NRISocket, "nri-socket", "/var/run/nri/nri.sock", "the container runtime's NRI socket")
	flags.StringVar(&node.host.PodResourcesSocket, "pod-resources-socket", "/var/lib/kubelet/pod-resources/kubelet.sock", "the kubelet's pod-resources socket")
	flags.BoolVar(&node.mps, "mps", true, "use the MPS daemon in "+mps.Dir)

	cmd.AddCommand(&cobra.Command{
		Use:   "check",
		Short: "Show what this node enforces, and read back the limits of its running fractions",
		Args:  cobra.NoArgs,
		RunE: node.withHost(func(cmd *cobra.Command, host nodeagent.Host, _ *slog.Logger) error {
			return nodeagent.Check(cmd.Context(), host, cmd.OutOrStdout())
		}),
	}, &cobra.Command{
		Use:   "mps",
		Short: "Keep NVIDIA's MPS daemon running on this node",
		Args:  cobra.NoArgs,
		RunE: node.withHost(func(cmd *cobra.Command, host nodeagent.Host, log *slog.Logger) error {
			mps.Supervisor{
				Dir: mps.Dir, Accounting: host.ProbeDriver() == nil, Output: cmd.ErrOrStderr(), Log: log,
				Pause: 5 * time.Second, Patience: time.Minute,
			}.Run(cmd.Context())
			return nil
		}),
	})
	return cmd
}
