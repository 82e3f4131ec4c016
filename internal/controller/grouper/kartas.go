package grouper

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/internal/kube/objects"
	"allot.sh/allot/workloadmap"
)

var kartaKind = v1alpha1.GroupVersion.WithKind("Karta")

// mapSet is the built-in maps with the cluster's laid over them. It never changes.
type mapSet struct {
	catalog *workloadmap.Catalog
	kartas  []Karta
	// invalid has a warning for each kind whose only Kartas are invalid.
	invalid map[schema.GroupVersionKind]string
}

// Karta is a map that is stored in a cluster.
type Karta struct {
	*unstructured.Unstructured
	Map *workloadmap.Map // nil if it is invalid
	// Problem says why it is not in use, and Reason is a word for that.
	Reason, Problem string
}

// ReadKartas parses a cluster's Kartas, and returns the built-in maps with those
// that are usable laid over them. Of several for one kind, the oldest is used.
func ReadKartas(stored []*unstructured.Unstructured) (*workloadmap.Catalog, []Karta) {
	stored = slices.SortedFunc(slices.Values(stored), func(a, b *unstructured.Unstructured) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
	var used []*workloadmap.Map
	kartas := make([]Karta, len(stored))
	for i, object := range stored {
		k := Karta{Unstructured: object}
		text, err := object.MarshalJSON()
		if err == nil {
			k.Map, err = workloadmap.Parse(text)
		}
		if err != nil {
			k.Reason, k.Problem = "Invalid", strings.ReplaceAll(err.Error(), "\n", "; ")
		} else if older := slices.IndexFunc(used, func(m *workloadmap.Map) bool { return m.Kind() == k.Map.Kind() }); older >= 0 {
			k.Reason, k.Problem = "Duplicate", "the older Karta "+used[older].Definition().Name+" maps the same kind"
		} else if k.Map.Definition().Spec.Experimental || object.GetDeletionTimestamp() != nil {
			k.Reason, k.Problem = "Unused", "it is experimental, or is being deleted"
		} else {
			used = append(used, k.Map)
		}
		kartas[i] = k
	}
	return workloadmap.Builtin().With(used...), kartas
}

// Catalog returns the maps in use, once Run has loaded them, or nil if the context ends first.
func (g *Grouper) Catalog(ctx context.Context) *workloadmap.Catalog {
	select {
	case <-g.loaded:
		return g.maps.Load().catalog
	case <-ctx.Done():
		return nil
	}
}

func (s *mapSet) groupingOf(kind schema.GroupVersionKind) v1alpha1.Grouping {
	if m := s.catalog.For(kind); m != nil && m.Definition().Spec.Grouping != nil {
		return *m.Definition().Spec.Grouping
	}
	return v1alpha1.Grouping{}
}

// loadMaps reads the Kartas, and regroups everything if their specs have changed.
func (g *Grouper) loadMaps(ctx context.Context) []Karta {
	listed, err := g.store.List(ctx, kartaKind, objects.Resource{GroupVersionResource: v1alpha1.Resource})
	if err != nil && ctx.Err() == nil {
		g.Cluster.Log.Warn("cannot read Kartas, so only the built-in workload maps are used", "error", err)
	}
	var stored []*unstructured.Unstructured
	for _, object := range listed {
		stored = append(stored, object.Content())
	}
	set := &mapSet{invalid: map[schema.GroupVersionKind]string{}}
	set.catalog, set.kartas = ReadKartas(stored)
	for _, k := range set.kartas {
		root, _, _ := unstructured.NestedStringMap(k.Object, "spec", "structureDefinition", "rootComponent", "kind")
		if kind := (schema.GroupVersionKind{Group: root["group"], Version: root["version"], Kind: root["kind"]}); set.catalog.For(kind) == nil && k.Map == nil {
			set.invalid[kind] = fmt.Sprintf("The pod is not gang-scheduled, because the Karta %s is invalid: %s", k.GetName(), k.Problem)
		}
	}
	same := func(a, b Karta) bool { return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() }
	if old := g.maps.Load(); old == nil || !slices.EqualFunc(old.kartas, set.kartas, same) {
		g.maps.Store(set)
		g.revisitAll()
	}
	return set.kartas
}
