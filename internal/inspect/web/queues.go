package web

import (
	"slices"

	"allot.sh/allot/internal/inspect/view"
)

type queuesData struct {
	Items []view.Queue `json:"items"`
	Pools []string     `json:"pools"`
}

func queues(r *request) (*queuesData, error) {
	pools, words := names{}, r.search()
	for _, q := range r.view.Queues {
		pools[q.Pool] = true
	}
	match := func(q *view.Queue) bool { return r.allows("pool", q.Pool) && words.finds(q.Name, q.DisplayName) }
	return &queuesData{withAncestors(r.view.Queues, match), pools.sorted()}, nil
}

func budgets(r *request) ([]view.Budget, error) { return r.view.Budgets, nil }

// withAncestors returns the queues that match and those above them, in the order of the tree.
func withAncestors(tree []view.Queue, match func(*view.Queue) bool) []view.Queue {
	wanted, kept := names{}, []view.Queue{}
	for _, q := range slices.Backward(tree) {
		if wanted[q.Name] || match(&q) {
			wanted[q.Parent], kept = true, append(kept, q)
		}
	}
	slices.Reverse(kept)
	return kept
}

// subtree returns a queue and those below it.
func subtree(tree []view.Queue, root string) names {
	below := names{root: true}
	for _, q := range tree {
		if below[q.Parent] {
			below[q.Name] = true
		}
	}
	return below
}
