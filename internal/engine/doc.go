// Package engine makes every scheduling decision: facts in, decisions out.
//
// The caller reports nodes, queues, groups and pods with the Set and Remove
// methods, calls [Engine.Pass], carries out what it returns, and reports how
// that went as further facts. The engine has no goroutine, lock, clock, log or
// I/O. Facts may arrive in any order, and equal facts give equal decisions.
//
// Start reading at pass.go. The words used throughout:
//
//   - A group is the pods that are scheduled together, a PodGroup.
//   - A part is a group's root or one of its subgroups.
//   - A step is what a group takes next, whole or not at all: its minimum,
//     and after that one more pod or subgroup.
//   - A line is the waiting groups whose steps are alike. Only its head is tried.
//   - A hold is room kept for a pod until the pods that are leaving have gone.
//   - A trial is a tentative change to the nodes, always undone.
//   - A piece is what can be evicted at once without maiming a gang.
package engine
