// Package engine makes every scheduling decision: facts in, decisions out.
//
// The caller reports nodes, queues, groups and pods with the Set and Remove
// methods, calls [Engine.Pass], carries out what it returns, and reports how
// that went as further facts. The engine has no goroutine, lock, clock, log or
// I/O. Facts may arrive in any order, and equal facts give equal decisions.
//
// # Where to read
//
//  1. pass.go: the steps of a pass.
//  2. sweep.go and order.go: whose turn it is.
//  3. serve.go: the ways in which one waiting group is tried.
//  4. law.go and sides.go: who may evict whom.
//  5. search.go, hardship.go and market.go: which of those go.
//  6. tries.go: why evictions end.
//  7. senior.go, plan.go and backfill.go: how large work gets its start.
//  8. history.go: what a restart keeps.
//
// # The commonest words
//
//   - A group is the pods that are scheduled together, a PodGroup.
//   - A part is a group's root or one of its subgroups.
//   - A step is what a group takes next, whole or not at all: its minimum,
//     and after that one more pod or subgroup.
//   - A line is the waiting groups whose steps are alike. Only its head is tried.
//   - A piece is what can be evicted at once without maiming a gang.
//   - A bid is a waiting group's case, under one rule, for room that others have.
//   - A trial is a tentative change to the nodes, always undone.
//   - A claim is the decision to evict some pods and to hold their room.
//   - A hold is room kept for a pod until the pods that are leaving have gone.
//
// docs/engine.md has the whole glossary.
package engine
