package devices

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

const (
	noDevices   = "node(s) cannot allocate all claims"
	outOfReach  = "node(s) cannot reach the devices of an allocated claim"
	beingFreed  = "node(s) cannot allocate claims that are still being released"
	maxSteps    = 20_000 // of the allocator, for one pod on one node
	maxReorders = 3
)

// The API server drops the fields of any feature that it has switched off, so all can be on here.
// The rest are left off, since any of them would select the experimental allocator.
var features = structured.Features{
	AdminAccess: true, PrioritizedList: true, PartitionableDevices: true, DeviceTaints: true,
	ConsumableCapacity: true, DeviceBindingAndStatus: true, FractionalCapacityRange: true,
}

// wish is what an unallocated claim asks for. Claims from one template have the same digest.
type wish struct {
	key      string
	spec     *resourcev1.ResourceClaimSpec
	digest   [sha256.Size]byte
	extended *extendedClaim // if the claim is yet to be made
}

func wishOf(object *resourcev1.ResourceClaim) *wish {
	encoded, _ := object.Spec.Marshal() // generated code, which cannot fail
	return &wish{key: stock.Key(object.Namespace, object.Name), spec: &object.Spec, digest: sha256.Sum256(encoded)}
}

// wishes lists what must be allocated for a pod to run on a node.
func (d *Devices) wishes(u *user, node *corev1.Node) (list []*wish) {
	hasExtended := false
	for _, c := range u.claims {
		switch {
		case c.allocation != nil:
			hasExtended = hasExtended || c.object == nil || isExtended(c.object)
		case c.object != nil && !isExtended(c.object):
			if c.wish == nil {
				c.wish = wishOf(c.object)
			}
			list = append(list, c.wish)
		}
	}
	if u.extended && !hasExtended {
		if made := d.catalog.extendedClaim(u.pod, node); made != nil {
			w := wishOf(made.object)
			w.extended = made
			list = append(list, w)
		}
	}
	return list
}

// Refusal says why a node cannot give a pod its devices, as [model.Inventory] does.
func (d *Devices) Refusal(pod model.PodID, nodeName string, beside []model.PodID) string {
	u := d.users[types.UID(pod)]
	if u == nil {
		return ""
	}
	node := d.Nodes.ByKey(nodeName)
	if refusal := d.bars(u, node); refusal != "" {
		return refusal
	}
	own := d.wishes(u, node)
	if len(own) == 0 {
		return ""
	}
	o := d.catalog.offer(node)
	if o == nil {
		return needsNoDevices(own)
	}
	staying, asks := map[*user]bool{u: true}, [][]*wish{own}
	for _, id := range beside {
		if other := d.users[types.UID(id)]; other != nil && !staying[other] {
			if staying[other] = true; other.node == "" {
				asks = append(asks, d.wishes(other, node))
			}
		}
	}
	taken, _ := d.taken(o, staying, func(other *user) bool { return other.node == nodeName && !staying[other] })
	_, refusal := d.allocate(node, o, taken, asks)
	return refusal
}

// bars says why a pod cannot go on a node whatever is free there.
func (d *Devices) bars(u *user, node *corev1.Node) string {
	switch {
	case node == nil:
		return noDevices
	case u.busy || u.node == "" && u.hasLeftovers():
		return beingFreed
	}
	for _, c := range u.queued {
		if queue := d.Tracker.Queue(u.role.group); c.object != nil && c.object.Labels[api.QueueLabel] != queue {
			return fmt.Sprintf("node(s) cannot give the pod ResourceClaim %q, whose label %s is %q and not the pod's queue %q",
				c.object.Name, api.QueueLabel, c.object.Labels[api.QueueLabel], queue)
		}
	}
	for _, c := range u.claims {
		if c.allocation != nil && !Reaches(node, c.allocation.NodeSelector) {
			return outOfReach
		}
	}
	return ""
}

// needsNoDevices is the refusal of a node with no devices, which can still meet a claim with no requests.
func needsNoDevices(wishes []*wish) string {
	if slices.ContainsFunc(wishes, func(w *wish) bool { return len(w.spec.Devices.Requests) > 0 }) {
		return noDevices
	}
	return ""
}

// taken splits the claims that have devices from an offer into those that keep them and those that will not.
func (d *Devices) taken(o *offer, staying map[*user]bool, departs func(*user) bool) (kept, freed []*claim) {
	var all []*claim
	for _, pool := range o.pools {
		for c := range d.allocated[pool] {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b *claim) int { return a.serial - b.serial })
	for _, c := range slices.Compact(all) {
		wanted := false
		for u := range c.users {
			wanted = wanted || staying[u]
		}
		if !wanted && d.comesFree(c, departs) {
			freed = append(freed, c)
		} else {
			kept = append(kept, c)
		}
	}
	return kept, freed
}

// allocate finds devices for several pods' wishes on one node, and returns them by claim, or else a refusal.
//
// Searching for all pods at once would take factorial time to fail, so they go
// one by one, and a pod that finds nothing left goes first in another round.
// The order depends only on the wishes, so Reserve finds what Refusal found.
func (d *Devices) allocate(node *corev1.Node, o *offer, taken []*claim, asks [][]*wish) (map[string]*resourcev1.AllocationResult, string) {
	compare := func(a, b []*wish) int {
		return slices.CompareFunc(a, b, func(v, w *wish) int { return slices.Compare(v.digest[:], w.digest[:]) })
	}
	asks = slices.DeleteFunc(slices.Clone(asks), func(ask []*wish) bool { return len(ask) == 0 })
	slices.SortStableFunc(asks, compare)
	for round := 0; ; round++ {
		found, failed, refusal := d.allocateInOrder(node, o, taken, asks)
		if refusal == "" || round == maxReorders || compare(asks[0], asks[failed]) == 0 {
			return found, refusal
		}
		// Its like go with it.
		picky := asks[failed]
		slices.SortStableFunc(asks, func(a, b []*wish) int { return abs(compare(a, picky)) - abs(compare(b, picky)) })
	}
}

func abs(n int) int { return max(n, -n) }

// question identifies a call of the allocator: the digest covers what is taken, and all wishes up to the present ones.
type question struct {
	offer  *offer
	digest [sha256.Size]byte
}

type answer struct {
	allocations []resourcev1.AllocationResult
	refusal     string
}

func (d *Devices) allocateInOrder(node *corev1.Node, o *offer, taken []*claim, asks [][]*wish) (
	found map[string]*resourcev1.AllocationResult, failed int, refusal string,
) {
	var standing []*resourcev1.AllocationResult
	var history []byte
	for _, c := range taken {
		standing, history = append(standing, c.allocation), binary.AppendVarint(history, int64(c.serial))
	}
	found = map[string]*resourcev1.AllocationResult{}
	for i, ask := range asks {
		// Another of the pods may share a claim.
		ask = slices.DeleteFunc(slices.Clone(ask), func(w *wish) bool { return found[w.key] != nil })
		history = append(history, 0)
		for _, w := range ask {
			history = append(history, w.digest[:]...)
		}
		q := question{o, sha256.Sum256(history)}
		cached, _ := d.answers.Get(q)
		a, known := cached.(answer)
		if !known {
			a = d.askAllocator(node, o, standing, ask)
			d.answers.Add(q, a)
		}
		if a.refusal != "" {
			return nil, i, a.refusal
		}
		for j, w := range ask {
			found[w.key], standing = &a.allocations[j], append(standing, &a.allocations[j])
		}
	}
	return found, 0, ""
}

// particulars matches what differs from node to node in the allocator's errors.
var particulars = regexp.MustCompile(`( on device|( resource pool)) [^ :]+`)

func (d *Devices) askAllocator(node *corev1.Node, o *offer, standing []*resourcev1.AllocationResult, ask []*wish) answer {
	if len(ask) == 0 {
		return answer{}
	}
	claims := make([]*resourcev1.ResourceClaim, len(ask))
	for i, w := range ask { // nameless, since the answer serves every claim like it
		claims[i] = &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("#%d", i+1)}, Spec: *w.spec}
	}
	ctx := &stepLimit{Context: logr.NewContext(context.Background(), logr.Discard()), left: maxSteps}
	var allocations []resourcev1.AllocationResult
	allocator, err := structured.NewAllocator(ctx, features, stateOf(standing), d.catalog, o.slices, d.catalog.expressions)
	if err == nil {
		allocations, err = allocator.Allocate(ctx, node, claims)
	}
	switch {
	case ctx.left < 0:
		return answer{refusal: fmt.Sprintf("%s within %d steps of search", noDevices, maxSteps)}
	case err != nil:
		return answer{refusal: noDevices + ": " + particulars.ReplaceAllString(err.Error(), "$2")}
	case allocations == nil:
		return answer{refusal: noDevices}
	}
	return answer{allocations: allocations}
}

func stateOf(allocations []*resourcev1.AllocationResult) structured.AllocatedState {
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, allocation := range allocations {
		for _, r := range allocation.Devices.Results {
			switch id := structured.MakeDeviceID(r.Driver, r.Pool, r.Device); {
			case ptr.Deref(r.AdminAccess, false):
			case r.ShareID == nil:
				state.AllocatedDevices.Insert(id)
			default:
				state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, r.ShareID))
				state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, r.ConsumedCapacity))
			}
		}
	}
	return state
}

// stepLimit bounds the allocator, which asks for its context's error once a
// step. Unlike a deadline, it gives the same answer on every machine.
type stepLimit struct {
	context.Context
	left int
}

var errOutOfSteps = errors.New("out of steps")

func (s *stepLimit) Err() error {
	if s.left--; s.left < 0 {
		return errOutOfSteps
	}
	return nil
}
