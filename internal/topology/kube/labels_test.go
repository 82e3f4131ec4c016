package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"allot.sh/allot/internal/topology"
	"allot.sh/allot/internal/topology/fabrictest"
)

func TestAnyIDMakesAValidLabelAndName(t *testing.T) {
	if got := labelValue(strings.Repeat("a", 64)); got != "xdb007849f35ebbe5" {
		t.Errorf("got %s, which is not Topograph's value", got)
	}
	seen := map[string]bool{}
	for _, id := range []string{"Leaf_1", "leaf-1", "a b", "a/b", "-", "é", strings.Repeat("a", 63), strings.Repeat("a-", 40)} {
		value, name := labelValue(id), objectName("accelerator-sub-domain", labelValue(id))
		if validation.IsValidLabelValue(value) != nil || validation.IsDNS1123Label(name) != nil || seen[value] || seen[name] {
			t.Errorf("%s gave %s and %s", id, value, name)
		}
		seen[value], seen[name] = true, true
	}
}

func TestLabels(t *testing.T) {
	m, err := topology.FromPaths([]topology.Placement{
		{Host: topology.Host{Name: "A", Domain: "d", SubDomain: "d.1"}, Path: []string{"s", "l1"}},
		{Host: topology.Host{Name: "b", Domain: "d"}, Path: []string{"s", "l2"}},
		{Host: topology.Host{Name: "c_1"}, Path: []string{"s", "l2"}},
		{Host: topology.Host{Name: "nothing"}},
	}, fabrictest.Ignore)
	if err != nil {
		t.Fatal(err)
	}
	var warnings fabrictest.Warnings
	l, err := NewLabels(m, Keys{Tiers: []string{"rack", "pod", "hall"}, Domain: "clique", SubDomain: "sub", Clique: "clique"}, warnings.Warn)
	if err != nil {
		t.Fatal(err)
	}
	warnings.Expect(t, "cannot be those of nodes, left out: c_1")
	got := fmt.Sprint(l.hierarchies("f"))
	if want := "[{f [{pod spine} {rack leaf} {kubernetes.io/hostname node}]} {f-accelerator [{pod spine} {clique domain} {sub sub-domain} {kubernetes.io/hostname node}]}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for name, want := range map[string]string{
		"a":       "- hall=old, + pod=s, - rack=old, + rack=l1, + sub=d.1",
		"b":       "- hall=old, + pod=s, - rack=old, + rack=l2, + sub=d",
		"nothing": "- hall=old, - rack=old",
	} {
		_, lines := l.difference(&corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"rack": "old", "hall": "old", "clique": "theirs", TierPrefix + "0": "theirs"},
		}})
		if got := strings.Join(lines, ", "); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestOneFailedChangeDoesNotStopTheRest(t *testing.T) {
	var written atomic.Int64
	changes := []Change{{Object: "node/bad", write: func(context.Context) error { return errors.New("refused") }}}
	for range 50 {
		changes = append(changes, Change{write: func(context.Context) error { written.Add(1); return nil }})
	}
	fabrictest.ExpectError(t, Apply(t.Context(), changes), "1 of 51 changes failed, such as node/bad: refused")
	if written.Load() != 50 {
		t.Errorf("%d were written", written.Load())
	}
}

func TestADifferenceOfOrderShows(t *testing.T) {
	for after, want := range map[string]string{"a c": "- b, + c", "b a": "- a, - b, + b, + a"} {
		if got := strings.Join(lineDifference([]string{"a", "b"}, strings.Fields(after)), ", "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
