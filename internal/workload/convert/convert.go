// Package convert converts Run:ai's version 2 workloads into standard manifests.
package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/workload/manifest"
)

// selectorLabel ties a workload's pods to it and to its Service.
const selectorLabel = "app.kubernetes.io/instance"

// Manifest is a Kubernetes object with no status.
type Manifest struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
	Spec       any               `json:"spec"`
}

var converters = map[string]func(*workload) Manifest{
	"TrainingWorkload":    (*workload).training,
	"InteractiveWorkload": (*workload).interactive,
	"InferenceWorkload":   (*workload).inference,
	"DistributedWorkload": (*workload).distributed,
}

// Converts reports whether a kind is one of Run:ai's workloads.
func Converts(kind schema.GroupVersionKind) bool {
	return kind.Group == "run.ai" && converters[kind.Kind] != nil
}

type workload struct {
	fields         // of its spec
	object  fields // its top level
	meta    metav1.ObjectMeta
	active  bool
	service *corev1.ServiceSpec
}

// Convert returns the manifests that do a workload's job, and a line for each
// field that they do not carry over.
func Convert(object manifest.Object) (manifests []Manifest, dropped []string, err error) {
	var read struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	w := &workload{}
	if err := cmp.Or(json.Unmarshal(object.JSON(), &read), json.Unmarshal(object.JSON(), &w.object.unread)); err != nil {
		return nil, nil, object.Errorf("%w", manifest.Plainly(err))
	}
	w.object.discard("apiVersion", "kind", "status")
	w.fields = w.object.nested("spec")
	w.readMetadata(read.Metadata)
	manifests = []Manifest{converters[object.Kind.Kind](w)}
	if w.service != nil {
		manifests = append(manifests, Manifest{"v1", "Service", metav1.ObjectMeta{Namespace: w.meta.Namespace, Name: w.selector()[selectorLabel]}, w.service})
	}
	if w.object.absorb(&w.fields); w.object.err != nil {
		return nil, nil, object.Errorf("%w", w.object.err)
	}
	return manifests, w.object.leftovers(), nil
}

func (w *workload) readMetadata(from metav1.ObjectMeta) {
	w.meta = metav1.ObjectMeta{Namespace: from.Namespace, Name: w.text("name"), Labels: from.Labels, Annotations: from.Annotations}
	delete(w.meta.Annotations, corev1.LastAppliedConfigAnnotation)
	switch prefix := w.text("namePrefix"); {
	case w.meta.Name != "" && prefix != "":
		w.drop("namePrefix", "name is given too")
	case w.meta.Name != "":
	case prefix != "":
		w.meta.GenerateName = prefix + "-"
	case from.Name != "":
		w.meta.Name = from.Name
	case from.GenerateName != "":
		w.meta.GenerateName = from.GenerateName
	default:
		w.fail("name", "is required")
	}
	metadata := w.object.nested("metadata")
	metadata.discard("namespace", "name", "generateName", "labels", "annotations")
	metadata.discard("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink") // the API server's own
	w.object.absorb(&metadata)
	// Run:ai calls a project's namespace runai-PROJECT.
	if project, ok := strings.CutPrefix(from.Namespace, "runai-"); ok && from.Labels[api.ProjectLabel] == "" {
		metav1.SetMetaDataLabel(&w.meta, api.ProjectLabel, project)
	}
	pools, pool := w.text("nodePools"), w.text("nodePool")
	if pools != "" && pool != "" && pools != pool {
		w.drop("nodePool", "nodePools is given too")
	}
	if pools = cmp.Or(pools, pool); pools != "" {
		metav1.SetMetaDataAnnotation(&w.meta, api.NodePoolsAnnotation, pools)
	}
	if w.bare("usage") == "Template" {
		w.drop("usage", "a template becomes a workload of its own")
	}
	w.active = *cmp.Or(w.boolean("active"), new(true))
}

func (w *workload) selector() map[string]string {
	return map[string]string{selectorLabel: cmp.Or(w.meta.Name, strings.TrimSuffix(w.meta.GenerateName, "-"))}
}

// selected returns the pod template that a spec describes, with the workload's selector.
func (w *workload) selected(spec *fields, container string) *corev1.PodTemplateSpec {
	t, name := spec.template(container), w.selector()[selectorLabel]
	if stated, has := t.Labels[selectorLabel]; has && stated != name {
		spec.drop("labels.items."+selectorLabel, "the workload's selector needs this label")
	}
	t.Labels[selectorLabel] = name
	return t
}

// pods returns the pod template, and gives the workload a Service if it has ports.
func (w *workload) pods(container string, restart corev1.RestartPolicy) corev1.PodTemplateSpec {
	t := w.selected(&w.fields, container)
	t.Spec.RestartPolicy = restart
	serviceType := w.text("serviceType")
	for _, it := range w.items("ports") {
		port := decode[struct {
			Container int32 `json:"container"`
			External  int32 `json:"external"`
		}](&w.fields, it)
		if port.Container < 1 || port.Container > 65535 {
			w.fail(it.field, "needs a container port from 1 to 65535")
		}
		t.Spec.Containers[0].Ports = append(t.Spec.Containers[0].Ports, corev1.ContainerPort{ContainerPort: port.Container})
		w.expose(serviceType, port.Container, port.External)
	}
	if serviceType != "" && w.service == nil {
		w.drop("serviceType", "it needs ports")
	}
	return *t
}

func (w *workload) expose(serviceType string, container, external int32) {
	if w.service == nil {
		w.service = &corev1.ServiceSpec{Selector: w.selector()}
		for _, known := range []corev1.ServiceType{corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer} {
			if strings.EqualFold(serviceType, string(known)) {
				w.service.Type = known
			}
		}
		if w.service.Type == "" && serviceType != "" {
			w.drop("serviceType", fmt.Sprintf("%q is not a type of Service", serviceType))
		}
	}
	port := corev1.ServicePort{Name: fmt.Sprint("port-", container), Port: cmp.Or(external, container)}
	if port.TargetPort.IntVal = container; w.service.Type == corev1.ServiceTypeNodePort {
		port.Port, port.NodePort = container, external
	}
	w.service.Ports = append(w.service.Ports, port)
}

func (w *workload) replicas(whileActive int32) *int32 {
	if !w.active {
		return new(int32(0))
	}
	return &whileActive
}

// protectIfAsked keeps the class train, so the workload's rank does not change.
func (w *workload) protectIfAsked() {
	if w.isSet("nonPreemptible") {
		metav1.SetMetaDataLabel(&w.meta, api.PreemptibilityLabel, "non-preemptible")
	}
}

func (w *workload) training() Manifest {
	w.protectIfAsked()
	spec := batchv1.JobSpec{
		Parallelism: w.count("parallelism"), Completions: w.count("completions"), BackoffLimit: w.count("backoffLimit"),
		Template: w.pods("main", corev1.RestartPolicyNever),
	}
	if !w.active {
		spec.Suspend = new(true)
	}
	return Manifest{"batch/v1", "Job", w.meta, spec}
}

func (w *workload) interactive() Manifest {
	class := api.PriorityClassBuild
	if w.isSet("preemptible") {
		class = api.PriorityClassBuildPreemptible
	}
	metav1.SetMetaDataLabel(&w.meta, api.PriorityClassLabel, class)
	return Manifest{"apps/v1", "StatefulSet", w.meta, appsv1.StatefulSetSpec{
		Replicas: w.replicas(1), Selector: &metav1.LabelSelector{MatchLabels: w.selector()}, Template: w.pods("main", ""),
	}}
}

func (w *workload) inference() Manifest {
	least := *cmp.Or(w.count("minScale"), new(int32(1)))
	if least == 0 {
		w.drop("minScale", "a Deployment cannot wake from 0 replicas, so it has 1")
	}
	if most := w.count("maxScale"); most != nil && *most > max(least, 1) {
		w.drop("maxScale", "a Deployment needs an autoscaler of its own")
	}
	return Manifest{"apps/v1", "Deployment", w.meta, appsv1.DeploymentSpec{
		Replicas: w.replicas(max(least, 1)), Selector: &metav1.LabelSelector{MatchLabels: w.selector()}, Template: w.pods("main", ""),
	}}
}

// framework is what a Kubeflow kind calls its parts.
type framework struct{ version, kind, roles, leader, container string }

var frameworks = []framework{
	{"v2beta1", "MPIJob", "mpiReplicaSpecs", "Launcher", "main"},
	{"v1", "PyTorchJob", "pytorchReplicaSpecs", "Master", "pytorch"},
	{"v1", "TFJob", "tfReplicaSpecs", "Chief", "tensorflow"},
	{"v1", "XGBoostJob", "xgbReplicaSpecs", "Master", "xgboost"},
}

func (w *workload) framework() framework {
	jobType := w.bare("jobType")
	for _, f := range frameworks {
		if strings.EqualFold(jobType, f.kind) || strings.EqualFold(jobType+"Job", f.kind) {
			return f
		}
	}
	w.fail("jobType", "%q is not MPIJob, PyTorchJob, TFJob or XGBoostJob", jobType)
	return frameworks[0]
}

func (w *workload) distributed() Manifest {
	type role struct {
		Replicas int32                  `json:"replicas"`
		Template corev1.PodTemplateSpec `json:"template"`
	}
	type runPolicy struct {
		BackoffLimit *int32 `json:"backoffLimit,omitempty"`
		Suspend      bool   `json:"suspend,omitempty"`
	}
	w.protectIfAsked()
	f, image := w.framework(), w.unread["image"]
	worker := role{*cmp.Or(w.count("workers"), new(int32(1))), w.pods(f.container, "")}
	leader := role{1, *worker.Template.DeepCopy()}
	if master := w.object.nested("masterSpec"); len(master.unread) > 0 {
		if empty(master.unread["image"]) {
			master.unread["image"] = image
		}
		leader.Template = *w.selected(&master, f.container)
		w.object.absorb(&master)
	} else if f.kind == "MPIJob" { // the launcher only runs mpirun, and the workers only wait for it
		withoutGPUs(&leader.Template)
		worker.Template.Spec.Containers[0].Command, worker.Template.Spec.Containers[0].Args = nil, nil
	}
	return Manifest{"kubeflow.org/" + f.version, f.kind, w.meta, map[string]any{
		f.roles:     map[string]role{f.leader: leader, "Worker": worker},
		"runPolicy": runPolicy{w.count("backoffLimit"), !w.active},
	}}
}

func withoutGPUs(t *corev1.PodTemplateSpec) {
	limits := t.Spec.Containers[0].Resources.Limits
	maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return strings.HasPrefix(string(name), "nvidia.com/")
	})
	maps.DeleteFunc(t.Annotations, func(key, _ string) bool {
		return key == api.GPUFractionAnnotation || key == api.GPUCountAnnotation || strings.Contains(key, ".gpu-memory.")
	})
}
