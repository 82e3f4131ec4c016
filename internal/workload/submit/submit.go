// Package submit makes a Job out of the few things that a user says about it.
package submit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/inspect/message"
	"allot.sh/allot/internal/scheduler/translate"
)

const (
	// maxPods is the most that Kubernetes runs at once for an indexed Job.
	maxPods = 100_000
	maxGPUs = 1024
)

// Job is what the flags of `allot submit` say. Its errors name those flags.
type Job struct {
	Namespace, Name, Scheduler string
	// User is who the API server takes the submitter to be.
	User string

	Image        string
	Command, Env []string
	// These are for each pod.
	GPUs, GPUMemory, CPU, Memory string

	// MinPods is zero for all.
	Pods, MinPods, Retries int

	Queue, Pool, Priority, Preemptibility   string
	MinRuntime, MaxRuntime                  time.Duration
	Topology, RequiredLevel, PreferredLevel string
}

// Build returns an indexed Job, whose pods form one gang.
func (j *Job) Build() (*batchv1.Job, error) {
	if err := j.check(); err != nil {
		return nil, err
	}
	labels := present(map[string]string{
		api.QueueLabel: j.Queue, api.NodePoolLabel: j.Pool, api.PriorityClassLabel: j.Priority, api.PreemptibilityLabel: j.Preemptibility, api.UserLabel: j.userLabel(),
	})
	annotations := map[string]string{
		api.TopologyAnnotation: j.Topology, api.RequiredPlacementAnnotation: j.RequiredLevel, api.PreferredPlacementAnnotation: j.PreferredLevel,
		api.SubmitterAnnotation("Job"): j.User,
	}
	for key, length := range map[string]time.Duration{api.MinRuntimeAnnotation: j.MinRuntime, api.MaxRuntimeAnnotation: j.MaxRuntime} {
		if length > 0 {
			annotations[key] = message.Duration(length)
		}
	}
	if least := cmp.Or(j.MinPods, j.Pods); least > 1 {
		annotations[api.BatchMinMemberAnnotation] = strconv.Itoa(least)
	}
	template, err := j.template()
	if err != nil {
		return nil, err
	}
	// The Job's own settings win, and can still be changed. These are for whoever selects pods by them.
	template.Labels = present(map[string]string{api.QueueLabel: j.Queue, api.NodePoolLabel: j.Pool, api.UserLabel: j.userLabel()})
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: j.Namespace, Name: j.Name, Labels: labels, Annotations: present(annotations)},
		Spec: batchv1.JobSpec{
			Completions: new(int32(j.Pods)), Parallelism: new(int32(j.Pods)), CompletionMode: new(batchv1.IndexedCompletion),
			BackoffLimit: new(int32(j.Retries)), Template: template,
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action:          batchv1.PodFailurePolicyActionIgnore,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
			}}},
		},
	}, nil
}

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// userLabel is as much of the user's name as a label can hold.
func (j *Job) userLabel() string {
	name := notInLabel.ReplaceAllString(j.User, "_")
	return strings.Trim(name[max(0, len(name)-validation.LabelValueMaxLength):], "._-")
}

// present drops the keys that have no value.
func present(m map[string]string) map[string]string {
	maps.DeleteFunc(m, func(_, value string) bool { return value == "" })
	return m
}

func (j *Job) check() error {
	if len(validation.IsDNS1123Label(fmt.Sprint(j.Name, "-", max(j.Pods-1, 0)))) > 0 || len(validation.IsDNS1123Label(j.Name)) > 0 {
		return fmt.Errorf("%q cannot name a job: use lower-case letters, digits and hyphens, up to 63 with a pod's number", j.Name)
	}
	for _, flag := range [][2]string{{"--queue", j.Queue}, {"--pool", j.Pool}, {"--priority", j.Priority}} {
		if len(validation.IsValidLabelValue(flag[1])) > 0 {
			return fmt.Errorf("%s is %q, which is not a name", flag[0], flag[1])
		}
	}
	preemptibilities := []v2alpha2.Preemptibility{"", v2alpha2.Preemptible, v2alpha2.SemiPreemptible, v2alpha2.NonPreemptible}
	switch levels := j.RequiredLevel + j.PreferredLevel; {
	case j.Image == "" || strings.TrimSpace(j.Image) != j.Image:
		return errors.New("--image must name a container image")
	case j.Pods < 1 || j.Pods > maxPods:
		return fmt.Errorf("--pods is %d; it must be from 1 to %d", j.Pods, maxPods)
	case j.MinPods < 0 || j.MinPods > j.Pods:
		return fmt.Errorf("--min-pods is %d; it must be from 1 to --pods, which is %d", j.MinPods, j.Pods)
	case j.Retries < 0 || j.Retries > math.MaxInt32:
		return fmt.Errorf("--retries is %d; it must be from 0 to %d", j.Retries, math.MaxInt32)
	case !slices.Contains(preemptibilities, v2alpha2.Preemptibility(j.Preemptibility)):
		return fmt.Errorf("--preemptibility is %q, not preemptible, semi-preemptible or non-preemptible", j.Preemptibility)
	case j.MinRuntime%time.Second != 0 || j.MaxRuntime%time.Second != 0:
		return errors.New("--min-runtime and --max-runtime must be whole seconds")
	case j.MaxRuntime > 0 && j.MinRuntime > j.MaxRuntime:
		return errors.New("--min-runtime is longer than --max-runtime")
	case j.GPUs != "" && j.GPUMemory != "":
		return errors.New("give --gpus or --gpu-memory, not both")
	case (j.Topology == "") != (levels == ""):
		return errors.New("--topology goes together with --require-level or --prefer-level")
	}
	return nil
}

func (j *Job) template() (t corev1.PodTemplateSpec, err error) {
	main := corev1.Container{Name: "main", Image: j.Image, Command: j.Command}
	for _, pair := range j.Env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || len(validation.IsRelaxedEnvVarName(name)) > 0 {
			return t, fmt.Errorf("--env is %q, not NAME=VALUE", pair)
		}
		main.Env = append(main.Env, corev1.EnvVar{Name: name, Value: value})
	}
	main.Resources = corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	if j.CPU != "" {
		if main.Resources.Requests[corev1.ResourceCPU], err = quantity("--cpu", j.CPU, "4 or 500m", 1e-3); err != nil {
			return t, err
		}
	}
	if j.Memory != "" {
		if main.Resources.Requests[corev1.ResourceMemory], err = quantity("--memory", j.Memory, "64Gi", 1<<20); err != nil {
			return t, err
		}
	}
	t.Spec = corev1.PodSpec{SchedulerName: j.Scheduler, RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{main}}
	t.Annotations, err = j.askForGPUs(main.Resources.Limits)
	return t, err
}

// askForGPUs adds whole GPUs to a container's limits, or returns the annotations that ask for a part of one.
func (j *Job) askForGPUs(limits corev1.ResourceList) (map[string]string, error) {
	if j.GPUMemory != "" {
		bytes, err := quantity("--gpu-memory", j.GPUMemory, "20Gi", 1<<20)
		return map[string]string{api.GPUMemoryAnnotation: strconv.FormatInt((bytes.Value()+1<<20-1)>>20, 10)}, err
	}
	switch gpus, err := strconv.ParseFloat(cmp.Or(j.GPUs, "0"), 64); {
	case err == nil && gpus >= 0.01 && gpus < 1:
		return map[string]string{api.GPUFractionAnnotation: strconv.FormatFloat(gpus, 'f', -1, 64)}, nil
	case err != nil || gpus != math.Trunc(gpus) || gpus < 0 || gpus > maxGPUs:
		return nil, fmt.Errorf("--gpus is %q; it must be a whole number up to %d, or a fraction from 0.01 to below 1", j.GPUs, maxGPUs)
	case gpus > 0:
		limits[translate.NvidiaGPU] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
	}
	return nil, nil
}

// quantity refuses less than the least, which is mostly a number without its unit.
func quantity(flag, text, example string, least float64) (resource.Quantity, error) {
	const most = 1 << 46
	if len(text) <= 20 && !strings.ContainsAny(text, "eE") { // a huge exponent takes long to parse
		if q, err := resource.ParseQuantity(text); err == nil && q.AsApproximateFloat64() >= least && q.AsApproximateFloat64() <= most {
			return q, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%s is %q, not an amount such as %s", flag, text, example)
}
