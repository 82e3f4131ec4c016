package workloadmap

import (
	"maps"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	resourcehelper "k8s.io/component-helpers/resource"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/workload/jq"
)

// Description is what a map reads from one workload.
type Description struct {
	// Phases are all that hold, such as Running and Degraded; or else Undefined.
	Phases []string `json:"phases"`
	// Components are those that have pods, with an entry for each instance.
	Components []Component `json:"components"`
	// Gangs are the sorts of gang that the workload forms. There are none if
	// that depends on objects that its controller makes later.
	Gangs  []Gang `json:"gangs"`
	Totals Totals `json:"totals"`
}

// Component is a set of pods made from one template.
type Component struct {
	Name string `json:"name"`
	// Instance is empty unless the component is kept in a list or map.
	Instance string `json:"instance,omitempty"`
	// MinPods and MaxPods bound an elastic component. Otherwise both equal Totals.Pods.
	MinPods  int                     `json:"minPods"`
	MaxPods  int                     `json:"maxPods"`
	Totals   Totals                  `json:"totals"`
	Template *corev1.PodTemplateSpec `json:"template"`
}

// Gang is a sort of group, such as each replica of a LeaderWorkerSet.
type Gang struct {
	// Name tells the sorts apart, if there are several.
	Name string `json:"name,omitempty"`
	// MinPods is how many pods must start together.
	MinPods int `json:"minPods"`
}

// Totals sums pods.
type Totals struct {
	Pods int `json:"pods"`
	// GPUs counts whole devices and the shares asked for with gpu-fraction.
	GPUs float64 `json:"gpus"`
	// Requests is what the pods request, where a missing request is the limit.
	Requests corev1.ResourceList `json:"requests"`
}

// Describe reads a workload of the map's kind.
func (m *Map) Describe(workload *unstructured.Unstructured) (*Description, error) {
	value, err := jq.From(workload.Object)
	if err != nil {
		return nil, err
	}
	all, err := m.census(value)
	if err != nil {
		return nil, err
	}
	d := &Description{Components: []Component{}, Gangs: []Gang{}, Totals: Totals{Requests: corev1.ResourceList{}}}
	for _, c := range m.components {
		for _, in := range all[c] {
			if !c.hasPods() || in.replicas == 0 && in.blank() {
				continue
			}
			described, err := all.describe(c, in)
			if err != nil {
				return nil, err
			}
			d.Components = append(d.Components, described)
			d.Totals.add(described.Totals)
		}
	}
	if d.Phases, err = m.status.phases(value); err != nil {
		return nil, err
	}
	gangs, err := m.rule.gangs(&view{value, all})
	if err != nil {
		return nil, err
	}
	d.Gangs = append(d.Gangs, gangs...)
	return d, nil
}

func (all census) describe(c *component, in instance) (Component, error) {
	template, err := c.template(in)
	if err != nil {
		return Component{}, err
	}
	repeats := all.repeats(c, desired)
	pods := product(in.replicas, repeats)
	described := Component{
		Name: c.Name, Instance: in.id, Template: template, Totals: totalsOf(template, pods),
		MinPods: product(in.min, all.repeats(c, minimum)), MaxPods: pods,
	}
	if in.max != nil && in.min > 0 {
		described.MaxPods = max(product(*in.max, repeats), pods)
	}
	return described, nil
}

func totalsOf(template *corev1.PodTemplateSpec, pods int) Totals {
	pod := &corev1.Pod{Spec: *template.Spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			requests := corev1.ResourceList{}
			maps.Copy(requests, c.Resources.Limits)
			maps.Copy(requests, c.Resources.Requests)
			containers[i].Resources.Requests = requests
		}
	}
	t := Totals{Pods: pods, GPUs: gpuShare(template.Annotations) * float64(pods), Requests: corev1.ResourceList{}}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		amount.Mul(int64(pods))
		t.Requests[name] = amount
		// Some frameworks, such as Dynamo, write plain "gpu".
		if name == "nvidia.com/gpu" || name == "amd.com/gpu" || name == "gpu" {
			t.GPUs += amount.AsApproximateFloat64()
		}
	}
	t.GPUs = rounded(t.GPUs)
	return t
}

// gpuShare is the number of GPUs that a pod's shares add up to.
func gpuShare(annotations map[string]string) float64 {
	share, _ := strconv.ParseFloat(annotations[api.GPUFractionAnnotation], 64)
	devices, _ := strconv.Atoi(annotations[api.GPUCountAnnotation])
	if share > 0 && share < 1 {
		return share * float64(max(devices, 1))
	}
	return 0
}

func (t *Totals) add(more Totals) {
	t.Pods += more.Pods
	t.GPUs = rounded(t.GPUs + more.GPUs)
	for name, amount := range more.Requests {
		sum := resource.Quantity{}
		sum.Add(t.Requests[name])
		sum.Add(amount)
		t.Requests[name] = sum
	}
}

// rounded keeps three times 0.1 from printing as 0.30000000000000004.
func rounded(gpus float64) float64 { return math.Round(gpus*1e6) / 1e6 }
