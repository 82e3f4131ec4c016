// Package devices gives pods the devices that they claim through Dynamic
// Resource Allocation, and charges them for those that are GPUs.
//
// Trials change nothing: each answer is worked out from the stored claims and
// the steps being bound, so there is no count of free devices that could drift.
package devices

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/lru"

	"allot.sh/allot/internal/scheduler/inventory/stock"
)

const (
	// Check opens a pod's problem.
	Check = "DynamicResources"

	maxExpressions = 256
	maxAnswers     = 1 << 15
)

// Options say what Devices reads.
type Options struct {
	Tracker *stock.Tracker
	// Sweep is nil for a copy that only reads.
	Sweep Sweeper

	Pods    stock.Source[*corev1.Pod]
	Nodes   stock.Source[*corev1.Node]
	Claims  stock.Source[*resourcev1.ResourceClaim]
	Slices  stock.Source[*resourcev1.ResourceSlice]
	Classes stock.Source[*resourcev1.DeviceClass]
	// TaintRules is nil if the cluster has none.
	TaintRules stock.Source[*resourcev1.DeviceTaintRule]
}

// Devices belongs to the scheduler's loop.
type Devices struct {
	Options

	stored  *stock.Mirror[*resourcev1.ResourceClaim]
	catalog *catalog

	claims map[string]*claim // by key: those that are stored, used or planned
	users  map[types.UID]*user
	// allocated files claims under the pools that they have devices from.
	allocated stock.Index[poolID, *claim]

	answers *lru.Cache // of the allocator, by question
	serial  int        // the last one given to an allocation
}

// New follows sources that are not yet followed.
func New(o Options) *Devices {
	d := &Devices{
		Options: o, claims: map[string]*claim{}, users: map[types.UID]*user{},
		allocated: stock.Index[poolID, *claim]{}, answers: lru.New(maxAnswers),
	}
	d.catalog = newCatalog(o, cel.NewCache(maxExpressions, cel.Features{EnableConsumableCapacity: true}))
	d.stored = stock.NewMirror(o.Tracker, "ResourceClaim", o.Claims, d.claimChanged)
	return d
}
