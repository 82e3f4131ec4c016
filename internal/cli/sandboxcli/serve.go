package sandboxcli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/sandbox"
	"allot.sh/allot/internal/sandbox/egress"
	"allot.sh/allot/internal/sandbox/gateway"
	"allot.sh/allot/internal/sandbox/pool"
	"allot.sh/allot/internal/sandbox/service"
	"allot.sh/allot/internal/workload/manifest"
)

const storeUsage = "where snapshots are kept: a folder, or s3://BUCKET/PREFIX?region=R&endpoint=URL"

// addWorkerFlags returns a function that finishes the settings once the flags are read.
func addWorkerFlags(cmd *cobra.Command, w *service.Worker) func() error {
	var memory resource.QuantityValue
	flags := cmd.Flags()
	flags.StringVar(&w.Name, "name", "", "the worker's name (default: the host's)")
	flags.StringVar(&w.Pool, "pool", sandbox.DefaultPool, "the worker's pool")
	flags.Var(&memory, "memory", "the memory that its sandboxes may have; 0 for 3/4 of the machine's")
	flags.IntVar(&w.Spares, "spares", 32, "the most restored sandboxes that it keeps ready for one template")
	flags.StringSliceVar(&w.GPUs, "gpus", nil, "the GPUs to give to sandboxes, such as /dev/nvidia0")
	flags.StringVar(&w.Kernel, "kernel", "", "a folder with an unpacked Linux kernel package, which turns microVMs on")
	flags.StringSliceVar(&w.Egress, "egress", []string{egress.Public}, "the most that templates' egress rules can open; * is any public address")
	return func() error {
		if w.Memory = memory.Value(); w.Memory < 0 {
			return fmt.Errorf("--memory must not be negative")
		}
		return nil
	}
}

func newLog(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

func newServeCommand() *cobra.Command {
	var g service.Gateway
	w := &service.Worker{Listen: "127.0.0.1:0"}
	cmd := &cobra.Command{Use: "serve", Short: "Run a gateway and, on the same machine, a worker", Args: cobra.NoArgs}
	finish := addWorkerFlags(cmd, w)
	flags := cmd.Flags()
	work := flags.Bool("worker", true, "run a worker too, which takes root")
	flags.StringVar(&g.Dir, "dir", defaultDir, "the folder for all that no other flag places")
	flags.StringVar(&g.Listen, "listen", defaultAddress, "the address of the API")
	flags.StringVar(&g.ListenWorkers, "listen-workers", "127.0.0.1:8471", "the address that workers call")
	flags.StringVar(&g.TLSCertificate, "tls-cert", "", "a certificate file, to serve the API over TLS")
	flags.StringVar(&g.TLSKey, "tls-key", "", "its key")
	flags.StringVar(&g.Store, "store", "", storeUsage)
	flags.StringVar(&g.Records, "records", "", "an SQLite file, or a postgres:// URL (default: $ALLOT_SANDBOX_RECORDS)")
	flags.StringVar(&g.Tenants, "tenants", "", "a folder with a file of tokens for each tenant")
	flags.StringVar(&g.Quotas, "quotas", "", "a YAML file with the tenants' quotas")
	flags.StringVar(&g.Certificates, "certificates", "", "a folder with the gateway's ca.crt, tls.crt and tls.key")
	flags.StringSliceVar(&g.Registries, "registries", []string{gateway.DefaultRegistry}, "the registries from which templates may name images")
	flags.DurationVar(&g.Lease, "lease", 15*time.Second, "how long a silent worker keeps its sandboxes")
	flags.DurationVar(&g.ParkTimeout, "park-timeout", 30*time.Second, "how long a request waits for room while the line does not move")
	flags.IntVar(&g.MaxParked, "max-parked", 1024, "how many sandboxes may wait for room in each pool")
	flags.DurationVar(&g.MinAwake, "min-awake", 15*time.Second, "how long a busy sandbox runs at least before it gives its room to another tenant")
	workerPod := flags.String("worker-pod", "", "a file with a PodTemplate, to keep workers for the SandboxPools in its namespace")
	var cluster command.Connection
	cluster.AddFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if g.Records == "" {
			g.Records = os.Getenv("ALLOT_SANDBOX_RECORDS") // not the flag's default, which help would print with its password
		}
		if !*work {
			w = nil
		} else if err := cmp.Or(service.CanWork(), finish()); err != nil {
			return err
		}
		log := newLog(cmd)
		parts, ctx := errgroup.WithContext(cmd.Context())
		if *workerPod != "" {
			base, baseErr := readWorkerPod(cmd, *workerPod)
			config, err := cluster.Config()
			if err := cmp.Or(baseErr, err); err != nil {
				return err
			}
			parts.Go(func() error { return pool.Run(ctx, config, base, log) })
		}
		parts.Go(func() error { return service.Serve(ctx, g, w, log) })
		return parts.Wait()
	}
	return cmd
}

func readWorkerPod(cmd *cobra.Command, path string) (base corev1.PodTemplate, err error) {
	objects, err := manifest.Load([]string{path}, cmd.InOrStdin())
	if err == nil && len(objects) == 1 {
		err = objects[0].Decode(&base)
	}
	if err == nil && (base.Namespace == "" || len(base.Template.Spec.Containers) == 0) {
		err = fmt.Errorf("%s must hold one PodTemplate, with a namespace and a container", path)
	}
	return base, err
}

// newListGPUsCommand runs in a worker's pod, before the worker.
func newListGPUsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list-gpus FILE", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			gpus, _ := filepath.Glob("/dev/nvidia[0-9]*")
			return os.WriteFile(args[0], []byte(strings.Join(gpus, "\n")), 0o644)
		},
	}
}

func newWorkerCommand() *cobra.Command {
	var w service.Worker
	cmd := &cobra.Command{Use: "worker", Short: "Run sandboxes for a gateway on another machine", Args: cobra.NoArgs}
	finish := addWorkerFlags(cmd, &w)
	flags := cmd.Flags()
	flags.StringVar(&w.Dir, "dir", defaultDir+"/worker", "the folder for local snapshots")
	flags.StringVar(&w.Listen, "listen", "127.0.0.1:0", "the address at which gateways reach this worker")
	flags.StringVar(&w.Gateway, "gateway", "127.0.0.1:8471", "the gateway's address for workers")
	flags.StringVar(&w.Store, "store", "", storeUsage)
	flags.StringVar(&w.Certificates, "certificates", "", "a folder with the worker's ca.crt, tls.crt and tls.key")
	_, _ = cmd.MarkFlagRequired("store"), cmd.MarkFlagRequired("certificates")
	gpusFile := flags.String("gpus-file", "", "a file that list-gpus wrote")
	_ = flags.MarkHidden("gpus-file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *gpusFile != "" {
			list, err := os.ReadFile(*gpusFile)
			if err != nil {
				return err
			}
			w.GPUs = strings.Fields(string(list))
		}
		if err := finish(); err != nil {
			return err
		}
		return service.Work(cmd.Context(), w, newLog(cmd))
	}
	return cmd
}
