package workloadmap_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/workloadmap"
)

func object(text string) *unstructured.Unstructured {
	workload := &unstructured.Unstructured{}
	check(yaml.Unmarshal([]byte(text), workload))
	return workload
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

const jobSet = `
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: train}
spec:
  replicatedJobs:
  - name: leader
    template:
      spec:
        template: &pod
          spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 4}}}]}
  - name: workers
    template: {spec: {parallelism: 2, template: *pod}}`

func ExampleMap_Describe() {
	workload := object(jobSet)
	d, err := workloadmap.Builtin().For(workload.GroupVersionKind()).Describe(workload)
	check(err)
	for _, c := range d.Components {
		fmt.Println(c.Instance, c.Totals.Pods, c.Totals.GPUs)
	}
	fmt.Printf("%d pods, %v GPUs, %d start together\n", d.Totals.Pods, d.Totals.GPUs, d.Gangs[0].MinPods)
	// Output:
	// leader 1 4
	// workers 2 8
	// 3 pods, 12 GPUs, 3 start together
}

func ExampleMap_EditTemplates() {
	workload := object(jobSet)
	m := workloadmap.Builtin().For(workload.GroupVersionKind())
	edited, err := m.EditTemplates(workload, func(_, instance string, template *corev1.PodTemplateSpec) {
		if instance == "workers" {
			template.Spec.SchedulerName = "allot"
		}
	})
	check(err)
	patch, err := workloadmap.Patch(workload, edited)
	check(err)
	fmt.Println(string(patch))
	// Output:
	// [{"op":"add","path":"/spec/replicatedJobs/1/template/spec/template/spec/schedulerName","value":"allot"}]
}

func ExampleMap_Suspend() {
	workload := object(jobSet)
	workload.SetResourceVersion("7")
	suspended, err := workloadmap.Builtin().For(workload.GroupVersionKind()).Suspend(workload)
	check(err)
	patch, err := workloadmap.Patch(workload, suspended)
	check(err)
	fmt.Println(string(patch))
	// Output:
	// [{"op":"add","path":"/spec/suspend","value":true},{"op":"replace","path":"/metadata/resourceVersion","value":"7"}]
}

func ExampleParse() {
	m, err := workloadmap.Parse([]byte(`
apiVersion: run.ai/v1alpha1
kind: Karta
spec:
  structureDefinition:
    rootComponent:
      name: sweep
      kind: {group: example.com, version: v1, kind: Sweep}
      specDefinition: {podTemplateSpecPath: .spec.template}
      scaleDefinition: {replicasPath: .spec.trials | length}
      statusDefinition: {statusMappings: {}}
  optimizationInstructions:
    gangScheduling: {podGroup: {name: trials}}`))
	check(err)
	sweep := object(`{apiVersion: example.com/v1, kind: Sweep, spec: {trials: [0.1, 0.01, 0.001]}}`)
	d, err := workloadmap.Builtin().With(m).For(sweep.GroupVersionKind()).Describe(sweep)
	check(err)
	fmt.Println(m.Definition().Name, d.Gangs[0].MinPods)
	// Output: example-com-sweep-v1 3
}
