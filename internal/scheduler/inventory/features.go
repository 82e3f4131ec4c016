package inventory

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/nodedeclaredfeatures/features"
	featuretypes "k8s.io/component-helpers/nodedeclaredfeatures/types"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// nodeFeatures keeps a pod off the nodes whose kubelets do not declare a feature that it uses.
// Where no node declares anything, the cluster has declarations switched off, and every node will do.
type nodeFeatures struct {
	declared map[string][]string // by node, for those that declare any
	needed   map[types.UID][]string
	scratch  *featuretypes.PodInfo
}

func newNodeFeatures(tracker *stock.Tracker, nodes stock.Source[*corev1.Node]) nodeFeatures {
	f := nodeFeatures{declared: map[string][]string{}, needed: map[types.UID][]string{}, scratch: &featuretypes.PodInfo{}}
	nodes.OnChange(func(before, after *corev1.Node) {
		var name string
		var was, now []string
		if before != nil {
			name, was = before.Name, before.Status.DeclaredFeatures
		}
		if after != nil {
			name, now = after.Name, after.Status.DeclaredFeatures
		}
		if !slices.Equal(was, now) {
			tracker.Do(func() {
				f.declare(name, now)
				tracker.StockChanged()
			})
		}
	})
	return f
}

func (f nodeFeatures) declare(node string, declared []string) {
	if f.declared[node] = declared; len(declared) == 0 {
		delete(f.declared, node)
	}
}

func (f nodeFeatures) describePod(pod *corev1.Pod, fact *model.Pod) {
	delete(f.needed, pod.UID)
	if !stock.Waits(fact) {
		return
	}
	f.scratch.Spec = &pod.Spec
	for _, feature := range features.AllFeatures {
		if feature.InferForScheduling(f.scratch) {
			f.needed[pod.UID], fact.Needs.Stocked = append(f.needed[pod.UID], feature.Name()), true
		}
	}
}

func (f nodeFeatures) refusal(pod model.PodID, node string) string {
	for _, name := range f.needed[types.UID(pod)] {
		if len(f.declared) > 0 && !slices.Contains(f.declared[node], name) {
			return "node(s) did not declare the feature " + name
		}
	}
	return ""
}
