package model

import "time"

// Topology says how nodes are wired together.
type Topology struct {
	Name   string
	Levels []Level // widest first
}

// Level is one tier of a topology, such as the rack.
type Level struct {
	Label string // of nodes
	Alias string
}

// Locality asks for pods to share a domain. A level is named by label or alias, or is empty.
type Locality struct {
	Topology            string // empty for no constraint
	Required, Preferred string
}

// Fraction is a part of each of one or more GPUs, given by Share or else by MiB.
type Fraction struct {
	Devices int   // zero for a pod that asks for no fraction
	Share   int64 // of one device, below OneGPU
	MiB     int64
	Mode    string // pods with different modes never share a device
}

// SpreadRule keeps the pods that a term selects even across the values of its topology key.
type SpreadRule struct {
	Pods       PodTerm
	MaxSkew    int
	MinDomains int
	// By default only nodes that the pod selects make up domains, whatever their taints.
	IgnoreSelector, HonourTaints bool
}

// Home is a queue that a group may run in, and that queue's pool.
type Home struct {
	Queue, Pool string
}

// Pool overrides Settings for one pool's nodes and queues, where a field is set.
type Pool struct {
	Name                                 string
	GPUStrategy, CPUStrategy             *Strategy
	PreemptMinRuntime, ReclaimMinRuntime *time.Duration
}

// Inventory answers for what is too costly for the engine to know, such as
// device selectors and volumes that are yet to be bound. It is asked only about
// pods whose Needs are Stocked, and only about nodes that fit in every other way.
type Inventory interface {
	// Refusal says why the node cannot give the pod what it needs, or returns "".
	// The stocked pods beside are to be on the node too, and come first; no others
	// are, so what any other pod holds there counts as free. Equal questions must
	// get equal answers until the caller reports a change with [Engine.Retry].
	Refusal(pod PodID, node string, beside []PodID) string
}
