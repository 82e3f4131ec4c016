package why

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	maxNear = 3
	// maxName is the longest name that Kubernetes allows.
	maxName = 253
)

// Near returns the few names that a mistyped one most likely stands for, nearest first.
func Near(typed string, names []string) []string {
	if typed = strings.ToLower(typed); len(typed) > maxName {
		return nil
	}
	distances, allowed := map[string]int{}, max(2, len(typed)/4)
	for _, name := range names {
		switch gap := len(name) - len(typed); {
		case max(gap, -gap) <= allowed && levenshtein.ComputeDistance(typed, name) <= min(allowed, len(typed)-1):
			distances[name] = levenshtein.ComputeDistance(typed, name)
		case len(typed) >= 3 && strings.Contains(name, typed):
			distances[name] = allowed + gap
		}
	}
	var near []string
	for name := range distances {
		near = append(near, name)
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b)) })
	return near[:min(len(near), maxNear)]
}
