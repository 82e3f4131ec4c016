package workloadmap

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// Each file is a List of one family's maps, which share parts through YAML anchors.
//
//go:embed catalog/*.yaml
var catalogFiles embed.FS

// Catalog holds one map for each kind. It never changes.
type Catalog struct {
	maps map[schema.GroupVersionKind]*Map
}

// Builtin returns the maps that come with Allot.
func Builtin() *Catalog { return builtin() }

var builtin = sync.OnceValue(func() *Catalog {
	catalog := &Catalog{}
	files, _ := catalogFiles.ReadDir("catalog") // embedded, so it is there
	for _, file := range files {
		family, err := readFamily("catalog/" + file.Name())
		if err != nil {
			panic(fmt.Sprintf("workloadmap: %s: %v", file.Name(), err))
		}
		catalog = catalog.With(family...)
	}
	return catalog
})

func readFamily(file string) ([]*Map, error) {
	text, err := catalogFiles.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var list struct{ Items []json.RawMessage }
	if err := yaml.Unmarshal(text, &list); err != nil {
		return nil, err
	}
	family := make([]*Map, len(list.Items))
	for i, item := range list.Items {
		if family[i], err = Parse(item); err != nil {
			return nil, err
		}
	}
	return family, nil
}

// With returns a catalog in which these maps replace any for the same kinds.
// One with no spec.grouping keeps that of the map it replaces, just as KAI
// prefers its own grouping of a kind to a map's gang instructions.
func (c *Catalog) With(added ...*Map) *Catalog {
	next := &Catalog{maps: map[schema.GroupVersionKind]*Map{}}
	maps.Copy(next.maps, c.maps)
	for _, m := range added {
		if old := next.maps[m.Kind()]; old != nil && old.definition.Spec.Grouping != nil && m.definition.Spec.Grouping == nil {
			merged := *m
			merged.definition, merged.rule = m.definition.DeepCopy(), old.rule
			merged.definition.Spec.Grouping = old.definition.Spec.Grouping
			m = &merged
		}
		next.maps[m.Kind()] = m
	}
	return next
}

// For returns the map of a kind, or nil.
func (c *Catalog) For(kind schema.GroupVersionKind) *Map { return c.maps[kind] }

// Maps returns every map, in order of name.
func (c *Catalog) Maps() []*Map {
	return slices.SortedFunc(maps.Values(c.maps), func(a, b *Map) int {
		return cmp.Or(cmp.Compare(a.definition.Name, b.definition.Name), cmp.Compare(a.Kind().String(), b.Kind().String()))
	})
}
