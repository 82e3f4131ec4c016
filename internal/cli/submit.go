package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v2 "allot.sh/allot/api/scheduling/v2"
	"allot.sh/allot/internal/cli/command"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/scheduler/translate"
	"allot.sh/allot/internal/server"
	"allot.sh/allot/internal/workload/submit"
)

func newSubmitCommand() *cobra.Command {
	var flags observeFlags
	var job submit.Job
	var format command.Format
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "submit NAME --image IMAGE [-- COMMAND...]",
		Short: "Run a container on GPUs, as a Job",
		Example: `  allot submit train --image example.com/train --gpus 8 --pods 4 -q vision -- python train.py
  allot submit notebook --image example.com/lab --gpus 0.25 --min-runtime 2h
  allot submit train --image example.com/train --gpus 8 --dry-run | allot why -f -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			names := len(args)
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				names = dash
			}
			if names != 1 {
				return errors.New("give one name, and any command after --")
			}
			job.Name, job.Command, job.Namespace, job.Scheduler = args[0], args[1:], flags.namespace, server.DefaultNames()[0]
			built, err := job.Build()
			switch {
			case err != nil:
				return err
			case dryRun:
				return printJob(cmd, built, format)
			}
			if built, err = submitJob(cmd.Context(), &flags, job); err != nil {
				return err
			}
			if format == "json" || format == "yaml" {
				return printJob(cmd, built, format)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "job/%s submitted\n", built.Name)
			fmt.Fprintf(cmd.ErrOrStderr(), "To see how it stands: %s why -n %s job/%s\n", cmd.Root().DisplayName(), built.Namespace, built.Name)
			return nil
		},
	}
	flags.addFlags(cmd)
	format.AddFlag(cmd)
	f := cmd.Flags()
	f.BoolVar(&dryRun, "dry-run", false, "print the Job and submit nothing; no cluster is needed")
	f.StringVarP(&job.Image, "image", "i", "", "container image")
	f.StringVarP(&job.GPUs, "gpus", "g", "", "GPUs for each pod: a whole number, or a fraction of one such as 0.25")
	f.StringVar(&job.GPUMemory, "gpu-memory", "", "a part of one GPU for each pod, by its memory, such as 20Gi")
	f.StringVar(&job.CPU, "cpu", "", "cores for each pod")
	f.StringVar(&job.Memory, "memory", "", "memory for each pod, such as 64Gi")
	f.IntVar(&job.Pods, "pods", 1, "number of pods")
	f.IntVar(&job.MinPods, "min-pods", 0, "how many of them must start together (default all)")
	f.IntVar(&job.Retries, "retries", 0, "failures of pods to put up with; an eviction is not one")
	f.StringArrayVarP(&job.Env, "env", "e", nil, "environment variable, as NAME=VALUE")
	f.StringVarP(&job.Queue, "queue", "q", "", "queue that pays for it")
	f.StringVar(&job.Pool, "pool", "", "node pool (default the queue's)")
	f.StringVar(&job.Priority, "priority", "", "priority class (default train)")
	f.StringVar(&job.Preemptibility, "preemptibility", "", "preemptible, semi-preemptible or non-preemptible (default by priority)")
	f.Var((*lengthFlag)(&job.MinRuntime), "min-runtime", "its contract: how long it is safe from eviction after each start")
	f.Var((*lengthFlag)(&job.MaxRuntime), "max-runtime", "running time after which it is stopped")
	f.StringVar(&job.Topology, "topology", "", "Topology that the next two flags refer to")
	f.StringVar(&job.RequiredLevel, "require-level", "", "level, such as rack, at which all pods must share a domain")
	f.StringVar(&job.PreferredLevel, "prefer-level", "", "level at which they share one if they can")
	return cmd
}

// printJob leaves out the empty status, and prints YAML unless told otherwise.
func printJob(cmd *cobra.Command, job *batchv1.Job, format command.Format) error {
	job.APIVersion, job.Kind, job.ManagedFields = batchv1.SchemeGroupVersion.String(), "Job", nil
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	if err != nil {
		return err
	}
	if unstructured.RemoveNestedField(content, "status"); format != "json" {
		format = "yaml"
	}
	return format.Print(cmd.OutOrStdout(), content, nil)
}

func submitJob(ctx context.Context, flags *observeFlags, job submit.Job) (*batchv1.Job, error) {
	o, err := flags.connect(ctx)
	if err != nil {
		return nil, err
	}
	job.Namespace, job.Scheduler = o.namespace, o.setup.Names[0]
	if job.User, err = o.user(ctx); err != nil {
		return nil, err
	}
	if err := o.checkNames(ctx, &job); err != nil {
		return nil, err
	}
	built, err := job.Build()
	if err != nil {
		return nil, err
	}
	if built, err = o.kube.BatchV1().Jobs(job.Namespace).Create(ctx, built, metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("cannot submit job/%s: %w", job.Name, err)
	}
	return built, nil
}

// user returns who the API server takes the user to be.
func (o *observer) user(ctx context.Context) (string, error) {
	review, err := o.kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("cannot ask the API server who you are: %w", err)
	}
	return review.Status.UserInfo.Username, nil
}

// checkNames refuses a queue or class that the user can see does not exist, and gives the job its queue's pool.
func (o *observer) checkNames(ctx context.Context, job *submit.Job) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if classes, err := o.kube.SchedulingV1().PriorityClasses().List(ctx, metav1.ListOptions{}); err == nil && job.Priority != "" {
		var names []string
		for _, class := range classes.Items {
			names = append(names, class.Name)
		}
		if !slices.Contains(names, job.Priority) {
			return notFound("priority class", job.Priority, names)
		}
	}
	if job.Queue == "" {
		return nil
	}
	c, err := kube.Connect(o.config, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	client, err := c.CustomClient(v2.GroupVersion, v2.AddToScheme)
	if err != nil {
		return err
	}
	var queues v2.QueueList
	if err := client.Get().Resource(v2.Resource.Resource).Do(ctx).Into(&queues); apierrors.IsForbidden(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot list queues: %w", err)
	}
	var names []string
	for _, queue := range queues.Items {
		if names = append(names, queue.Name); queue.Name == job.Queue && job.Pool == "" {
			job.Pool = translate.Pool(queue.Labels)
		}
	}
	if !slices.Contains(names, job.Queue) {
		return notFound("queue", job.Queue, names)
	}
	return nil
}
