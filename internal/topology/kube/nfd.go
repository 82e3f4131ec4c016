package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"

	"allot.sh/allot/internal/topology"
)

const (
	// feature is Topograph's name for it, so that existing rules still match.
	feature      = "topograph.network"
	nfdNodeLabel = "nfd.node.kubernetes.io/node-name"
)

var nfdVersion = schema.GroupVersion{Group: "nfd.k8s-sigs.io", Version: "v1alpha1"}

// Features is a model in the form of Node Feature Discovery's resources.
type Features struct {
	namespace string
	// nodes has a NodeFeature for each node; groups, a NodeFeatureGroup for each switch and domain.
	nodes, groups []*unstructured.Unstructured
}

// Features turns each label into an attribute of its node, and a group.
func (l *Labels) Features(namespace string, warn topology.Warn) *Features {
	kinds := map[string]string{l.keys.Domain: "accelerator-domain", l.keys.SubDomain: "accelerator-sub-domain"}
	for tier, key := range l.tiers {
		kinds[key] = "fabric-tier-" + strconv.Itoa(tier)
	}
	f := &Features{namespace: namespace}
	groups := map[[2]string]*unstructured.Unstructured{}
	var unfit []string
	for _, node := range l.names() {
		if validation.IsValidLabelValue(node) != nil {
			unfit = append(unfit, node)
			continue
		}
		elements := fields{}
		for key, value := range l.nodes[node] {
			kind := kinds[key]
			if elements[kind] = value; groups[[2]string{kind, value}] == nil {
				groups[[2]string{kind, value}] = f.group(kind, value)
			}
		}
		f.nodes = append(f.nodes, f.node(node, elements))
	}
	warn.List("nodes whose names are too long for Node Feature Discovery, left out", unfit)
	f.groups = slices.SortedFunc(maps.Values(groups), func(a, b *unstructured.Unstructured) int { return strings.Compare(a.GetName(), b.GetName()) })
	return f
}

func (f *Features) node(name string, elements fields) *unstructured.Unstructured {
	object := newObject(nfdVersion.String(), "NodeFeature", f.namespace, objectName("node", name), fields{"spec": fields{
		"features": fields{"attributes": fields{
			feature:       fields{"elements": elements},
			"system.name": fields{"elements": fields{"nodename": name}},
		}},
	}})
	object.SetLabels(map[string]string{managedByLabel: manager, nfdNodeLabel: name})
	return object
}

func (f *Features) group(kind, value string) *unstructured.Unstructured {
	return newObject(nfdVersion.String(), "NodeFeatureGroup", f.namespace, objectName(kind, value), fields{"spec": fields{
		"featureGroupRules": []any{fields{
			"name":          kind + " equals " + value,
			"matchFeatures": []any{fields{"feature": feature, "matchExpressions": fields{kind: fields{"op": "In", "value": []any{value}}}}},
		}},
	}})
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// objectName is readable, and unique through its hash.
func objectName(kind, value string) string {
	head, tail := "allot-"+kind+"-"+notInName.ReplaceAllString(strings.ToLower(value), "-"), fmt.Sprintf("-%.4x", sha256.Sum256([]byte(value)))
	return strings.TrimRight(head[:min(len(head), validation.DNS1123LabelMaxLength-len(tail))], "-") + tail
}

// Manifests returns all the resources.
func (f *Features) Manifests() (string, error) { return manifests(slices.Concat(f.nodes, f.groups)) }

// PlanFeatures compares the namespace with the features. What discovery made there and no longer wants is deleted.
func (c *Cluster) PlanFeatures(ctx context.Context, f *Features, warn topology.Warn) (changes []Change, err error) {
	if len(f.nodes) == 0 {
		return nil, errors.New("there is no NodeFeature to write")
	}
	for i, resource := range []string{"nodefeatures", "nodefeaturegroups"} {
		version, err := c.servedVersion(ctx, []schema.GroupVersion{nfdVersion}, resource)
		switch {
		case err != nil:
			return nil, err
		case version.Empty() && i == 0:
			return nil, errors.New("the cluster has no NodeFeature kind: install Node Feature Discovery first")
		case version.Empty():
			warn("the cluster has no NodeFeatureGroup kind, which came with Node Feature Discovery 0.16, so it gets no groups")
			continue
		}
		client := c.dynamic.Resource(version.WithResource(resource)).Namespace(f.namespace)
		more, err := planSet(ctx, client, [][]*unstructured.Unstructured{f.nodes, f.groups}[i])
		if err != nil {
			return nil, fmt.Errorf("cannot list the %s in %s: %w", resource, f.namespace, err)
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

// planSet makes discovery's objects of one kind exactly those wanted.
func planSet(ctx context.Context, client dynamic.ResourceInterface, wanted []*unstructured.Unstructured) (changes []Change, err error) {
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: managedByLabel + "=" + manager})
	if err != nil {
		return nil, err
	}
	existing := map[string]*unstructured.Unstructured{}
	for i := range list.Items {
		existing[list.Items[i].GetName()] = &list.Items[i]
	}
	title := func(o *unstructured.Unstructured) string { return strings.ToLower(o.GetKind()) + "/" + o.GetName() }
	for _, want := range wanted {
		found := existing[want.GetName()]
		delete(existing, want.GetName())
		switch {
		case found == nil:
			changes = append(changes, Change{title(want), []string{"+ " + specOf(want)}, func(ctx context.Context) error {
				_, err := client.Create(ctx, want, metav1.CreateOptions{})
				return err
			}})
		case specOf(found) != specOf(want):
			changes = append(changes, Change{title(want), []string{"- " + specOf(found), "+ " + specOf(want)}, func(ctx context.Context) error {
				found.Object["spec"] = want.Object["spec"]
				_, err := client.Update(ctx, found, metav1.UpdateOptions{})
				return err
			}})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(existing)) {
		changes = append(changes, Change{title(existing[name]), []string{"- " + specOf(existing[name])}, func(ctx context.Context) error {
			return ignoreNotFound(client.Delete(ctx, name, metav1.DeleteOptions{}))
		}})
	}
	return changes, nil
}

func specOf(object *unstructured.Unstructured) string {
	text, _ := json.Marshal(object.Object["spec"]) // it holds only what JSON can
	return string(text)
}
