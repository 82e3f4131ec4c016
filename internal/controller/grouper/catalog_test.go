package grouper_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/workloadmap"
)

// example is a workload, what its controller would make of it, and what Allot should.
type example struct {
	Name     string
	Workload *unstructured.Unstructured
	// Also lists other names for the workload's kind, as "apiVersion kind".
	Also      []string
	Described string
	Children  []child // those with no owner are the workload's
	Groups    string
}

func readExamples(t *testing.T) (all []example) {
	files, _ := filepath.Glob("testdata/*.yaml")
	for _, file := range files {
		var examples []example
		text, err := os.ReadFile(file)
		if err == nil {
			err = yaml.UnmarshalStrict(text, &examples)
		}
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		for _, e := range examples {
			all = append(all, e)
			for _, alias := range e.Also {
				same := e
				version, kind, _ := strings.Cut(alias, " ")
				same.Name, same.Workload = alias, e.Workload.DeepCopy()
				same.Groups = strings.ReplaceAll(e.Groups, "<"+e.Workload.GetKind()+">", "<"+kind+">")
				same.Workload.SetGroupVersionKind(schema.FromAPIVersionAndKind(version, kind))
				all = append(all, same)
			}
		}
	}
	return all
}

func TestEveryBuiltinMapDescribesAnExample(t *testing.T) {
	covered := map[*workloadmap.Map]bool{}
	for _, e := range readExamples(t) {
		m := workloadmap.Builtin().For(e.Workload.GroupVersionKind())
		covered[m] = true
		d, err := m.Describe(e.Workload)
		if err != nil {
			t.Errorf("%s: %v", e.Name, err)
			continue
		}
		var got strings.Builder
		fmt.Fprintf(&got, "%d pods, %g GPUs, %s CPU, %s", d.Totals.Pods, d.Totals.GPUs, d.Totals.Requests.Cpu(), d.Totals.Requests.Memory())
		for _, gang := range d.Gangs {
			fmt.Fprint(&got, "; gang of ", gang.MinPods)
		}
		if got.WriteString("; " + strings.Join(d.Phases, " ")); got.String() != e.Described {
			t.Errorf("%s: got %q, want %q", e.Name, got.String(), e.Described)
		}
	}
	for _, m := range workloadmap.Builtin().Maps() {
		if !covered[m] {
			t.Errorf("%s has no example", m.Definition().Name)
		}
	}
}

func TestEveryExampleCanBeGivenAScheduler(t *testing.T) {
	for _, e := range readExamples(t) {
		m := workloadmap.Builtin().For(e.Workload.GroupVersionKind())
		_, err := m.EditTemplates(e.Workload, func(_, _ string, template *corev1.PodTemplateSpec) { template.Spec.SchedulerName = "other" })
		// A TrainJob has only an image and resources. The rest of its template is in its runtime.
		if (err != nil) != (e.Workload.GetKind() == "TrainJob") {
			t.Errorf("%s: got the error %v", e.Name, err)
		}
	}
}

func testCatalog(t *testing.T, local *localcluster.Cluster) {
	examples, shared := readExamples(t), newRig(t, local)
	versions := map[schema.GroupKind][]string{}
	for _, e := range examples {
		kinds := []schema.GroupVersionKind{e.Workload.GroupVersionKind()}
		for _, c := range e.Children {
			kinds = append(kinds, schema.FromAPIVersionAndKind(c.APIVersion, c.Kind))
		}
		for _, k := range kinds {
			if strings.Contains(k.Group, ".") && !slices.Contains(versions[k.GroupKind()], k.Version) {
				versions[k.GroupKind()] = append(versions[k.GroupKind()], k.Version)
			}
		}
	}
	for kind, served := range versions {
		shared.define(kind.Group, kind.Kind, served...)
	}
	shared.startAs("", func(*corev1.Pod) bool { return true })
	for _, e := range examples {
		t.Run(e.Name, func(t *testing.T) {
			r := newRig(t, local)
			r.put(e.Workload, "")
			for _, c := range e.Children {
				if c.Owner == "" {
					c.Owner = e.Workload.GetKind() + "/" + e.Workload.GetName()
				}
				r.add(c)
			}
			r.expect(e.Groups)
		})
	}
}
