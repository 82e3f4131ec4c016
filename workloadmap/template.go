package workloadmap

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"allot.sh/allot/api/karta/v1alpha1"
	"allot.sh/allot/internal/workload/jq"
	"allot.sh/allot/internal/workload/manifest"
)

// fragment is one expression of a specDefinition. A whole template is the case
// of a single fragment.
type fragment struct {
	*jq.Expression
	at jq.Path // where its result goes in a pod template
}

// mainContainer stands, in a fragment's path, for an index that depends on the instance.
// To jq it means the last.
const mainContainer = -1

var (
	containersPath = jq.Path{"spec", "containers"}
	mainPath       = jq.Path{"spec", "containers", mainContainer}
)

func (c *compiler) fragments(field string, spec v1alpha1.Spec) (fragments []fragment) {
	add := func(name, text string, at ...jq.Value) {
		if e := c.expression(field+"."+name, text); e != nil {
			fragments = append(fragments, fragment{e, at})
		}
	}
	parts := spec.FragmentedPodSpecDefinition
	whole, podSpec, inParts := spec.PodTemplateSpecPath != "", spec.PodSpecPath != "", parts != v1alpha1.Fragments{}
	if whole && podSpec || inParts && (whole || podSpec) {
		c.fail(field, "may have only one of podTemplateSpecPath, podSpecPath and fragmentedPodSpecDefinition")
	}
	add("podTemplateSpecPath", spec.PodTemplateSpecPath)
	add("podSpecPath", spec.PodSpecPath, "spec")
	add("metadataPath", spec.MetadataPath, "metadata")
	if !whole && !podSpec && !inParts {
		return nil
	}
	field += ".fragmentedPodSpecDefinition"
	add("containersPath", parts.ContainersPath, containersPath...)
	add("containerPath", parts.ContainerPath, mainPath...)
	add("imagePath", parts.ImagePath, "spec", "containers", mainContainer, "image")
	add("resourcesPath", parts.ResourcesPath, "spec", "containers", mainContainer, "resources")
	add("labelsPath", parts.LabelsPath, "metadata", "labels")
	add("annotationsPath", parts.AnnotationsPath, "metadata", "annotations")
	add("schedulerNamePath", parts.SchedulerNamePath, "spec", "schedulerName")
	add("priorityClassNamePath", parts.PriorityClassNamePath, "spec", "priorityClassName")
	add("resourceClaimsPath", parts.ResourceClaimsPath, "spec", "resourceClaims")
	add("podAffinityPath", parts.PodAffinityPath, "spec", "affinity", "podAffinity")
	add("nodeAffinityPath", parts.NodeAffinityPath, "spec", "affinity", "nodeAffinity")
	return fragments
}

// place returns where a fragment of this instance goes in its template. A main
// container that is kept apart comes after the others.
func (c *component) place(f fragment, in instance) jq.Path {
	at := slices.Clone(f.at)
	if i := slices.Index(at, jq.Value(mainContainer)); i >= 0 {
		at[i] = 0
		if others, ok := c.valueAt(containersPath, in).([]jq.Value); ok && c.valueAt(mainPath, in) != nil {
			at[i] = len(others)
		}
	}
	return at
}

// valueAt returns the instance's fragment for a place, or nil.
func (c *component) valueAt(at jq.Path, in instance) jq.Value {
	if i := slices.IndexFunc(c.fragments, func(f fragment) bool { return slices.Equal(f.at, at) }); i >= 0 {
		return in.fragments[i]
	}
	return nil
}

// template puts an instance's fragments together.
func (c *component) template(in instance) (*corev1.PodTemplateSpec, error) {
	var whole jq.Value
	template := &corev1.PodTemplateSpec{}
	for i, f := range c.fragments {
		if in.fragments[i] == nil {
			continue
		}
		var err error
		template = &corev1.PodTemplateSpec{}
		if whole, err = jq.Set(whole, c.place(f, in), in.fragments[i]); err == nil {
			err = checkQuantities(whole, false)
		}
		if err == nil {
			err = jq.Into(whole, template)
		}
		if err != nil {
			return nil, f.Errorf("the pod template of %s: %w", cmp.Or(in.id, c.Name), manifest.Plainly(err))
		}
	}
	return template, nil
}

var (
	quantityKeys = []string{"limits", "requests", "overhead", "sizeLimit", "divisor"}
	longExponent = regexp.MustCompile(`\d\.?[eE][-+]?\d{3}`)
)

// checkQuantities names a value that a Quantity would refuse without saying which,
// or on whose long exponent it could spend minutes.
func checkQuantities(value jq.Value, isQuantity bool) (err error) {
	switch value := value.(type) {
	case nil:
	case map[string]jq.Value:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if key != "metadata" && key != "nodeSelector" {
				err = cmp.Or(err, checkQuantities(value[key], isQuantity || slices.Contains(quantityKeys, key)))
			}
		}
	case []jq.Value:
		for _, item := range value {
			err = cmp.Or(err, checkQuantities(item, false))
		}
	default:
		if text := jq.Text(value); isQuantity && (longExponent.MatchString(text) || !isParsable(text)) {
			err = fmt.Errorf("%.40q is not a quantity such as 2 or 500Mi", text)
		}
	}
	return err
}

func isParsable(quantity string) bool {
	_, err := resource.ParseQuantity(strings.TrimSpace(quantity))
	return err == nil
}
