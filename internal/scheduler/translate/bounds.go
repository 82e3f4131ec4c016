package translate

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"allot.sh/allot/internal/model"
)

// The most that one object may ask the scheduler to go through. docs/limits.md lists them.
const (
	maxTolerations = 256
	maxNodeTerms   = 1024
	maxNodeValues  = 8192 // keys and values, in the node selector and all terms together
	maxPodRules    = 32   // affinity, anti-affinity and spread together
	maxPodValues   = 1024 // keys, values and namespaces, in all of those together
	maxPorts       = 256
	maxResources   = 64
	maxVolumes     = 256 // that have claims
	maxClaims      = 64
	maxInits       = 256 // init containers
	maxSubgroups   = 16384

	// MaxProblem is in bytes. A problem may quote what a user wrote.
	MaxProblem = 1024
)

// Clip returns text of at most so many bytes. What is too long loses its middle, since a sentence that quotes ends in its point.
func Clip(text string, most int) string {
	const gap = "…"
	if len(text) <= most {
		return text
	}
	half := (most - len(gap)) / 2
	return strings.ToValidUTF8(text[:half], "") + gap + strings.ToValidUTF8(text[len(text)-half:], "")
}

func tooMany(count, most int, what string) string {
	return fmt.Sprintf("it has %d %s; the limit is %d", count, what, most)
}

// bound cuts down what a pod asks beyond the limits, and returns the problem for which a waiting pod is then refused.
// A pod that is on a node has none, and keeps all that it holds there.
func bound(pod *corev1.Pod, needs *model.Needs) (problem string) {
	over := func(count, most int, what string) bool {
		if count > most && problem == "" {
			problem = tooMany(count, most, what)
		}
		return count > most
	}
	rules := &needs.Nodes
	if over(len(rules.Tolerations), maxTolerations, "tolerations") {
		rules.Tolerations = rules.Tolerations[:maxTolerations]
	}
	if over(len(rules.Required)+len(rules.Preferred), maxNodeTerms, "terms of node affinity") ||
		over(nodeValues(rules), maxNodeValues, "keys and values in its node selector and node affinity") {
		rules.Selector, rules.Required, rules.Preferred = nothing, nil, nil // so that it is moved nowhere
	}
	if over(len(needs.Pods)+len(needs.Spread), maxPodRules, "rules of pod affinity, anti-affinity and spread") ||
		over(podValues(needs), maxPodValues, "keys, values and namespaces in its rules of pod affinity, anti-affinity and spread") {
		needs.Pods, needs.Spread = nil, nil
		rules.Selector = nothing
	}
	if pod.Spec.NodeName != "" {
		return ""
	}
	if over(len(needs.Ports), maxPorts, "host ports") {
		needs.Ports = nil
	}
	if over(len(needs.Size.Named), maxResources, "kinds of extended resource") {
		needs.Size.Named = nil
	}
	over(len(pod.Spec.InitContainers), maxInits, "init containers")
	over(claimedVolumes(pod), maxVolumes, "volumes with claims")
	over(len(pod.Spec.ResourceClaims), maxClaims, "resource claims")
	return problem
}

// isSlowToSize holds only for a pod that is past a limit. The exact size costs a step for each init container and kind of resource.
func isSlowToSize(pod *corev1.Pod) bool {
	const few, standardKinds = 4, 2 // CPU and memory
	inits := pod.Spec.InitContainers
	if len(inits) <= few {
		return false
	}
	kinds := map[corev1.ResourceName]bool{}
	for i := range inits {
		for name := range inits[i].Resources.Requests {
			kinds[name] = true
		}
	}
	return len(inits)*len(kinds) > maxInits*(maxResources+standardKinds)
}

func valuesIn(s model.Selector) (count int) {
	for _, r := range s {
		count += 1 + len(r.Values)
	}
	return count
}

func nodeValues(rules *model.NodeRules) int {
	count := valuesIn(rules.Selector)
	for _, terms := range [...][]model.NodeTerm{rules.Required, rules.Preferred} {
		for _, term := range terms {
			count += valuesIn(term.Labels) + valuesIn(term.Name)
		}
	}
	return count
}

func podValues(needs *model.Needs) (count int) {
	add := func(term *model.PodTerm) {
		if count += valuesIn(term.Labels) + len(term.Namespaces); term.NamespaceLabels != nil {
			count += valuesIn(*term.NamespaceLabels)
		}
	}
	for i := range needs.Pods {
		add(&needs.Pods[i].Pods)
	}
	for i := range needs.Spread {
		add(&needs.Spread[i].Pods)
	}
	return count
}

func claimedVolumes(pod *corev1.Pod) (count int) {
	for i := range pod.Spec.Volumes {
		if v := &pod.Spec.Volumes[i]; v.PersistentVolumeClaim != nil || v.Ephemeral != nil {
			count++
		}
	}
	return count
}
