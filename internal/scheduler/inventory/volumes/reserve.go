package volumes

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// Reservation is the volumes chosen for one step.
type Reservation struct {
	volumes *Volumes
	choices []*choice
	nodes   map[*choice][]*corev1.Node // that must reach each
}

// Reserve chooses volumes for a step, in memory. It returns nil if the step needs none, or with an error.
func (v *Volumes) Reserve(placements []model.Placement) (*Reservation, error) {
	byNode := map[string][]*user{}
	for _, p := range placements {
		if u := v.users[types.UID(p.Pod)]; u != nil && u.late != nil {
			byNode[p.Node] = append(byNode[p.Node], u)
		}
	}
	if len(byNode) == 0 {
		return nil, nil
	}
	r := &Reservation{volumes: v, nodes: map[*choice][]*corev1.Node{}}
	for _, name := range slices.Sorted(maps.Keys(byNode)) {
		node := v.Nodes.ByKey(name)
		choices, refusal := v.choose(node, byNode[name], r.nodes)
		if refusal != "" {
			r.drop()
			return nil, stock.Refused(Check, name, refusal)
		}
		for _, c := range choices {
			if r.nodes[c] == nil {
				r.choices, v.planned[keyOf(c.claim)] = append(r.choices, c), c
				if c.steps++; c.volume != nil {
					v.spoken[c.volume.Name] = true
				}
			}
			r.nodes[c] = append(r.nodes[c], node)
		}
	}
	return r, nil
}

func (r *Reservation) drop() {
	for _, c := range r.choices {
		if c.steps--; c.steps > 0 {
			continue
		}
		if key := keyOf(c.claim); r.volumes.planned[key] == c {
			delete(r.volumes.planned, key)
		}
		if c.volume != nil {
			delete(r.volumes.spoken, c.volume.Name)
		}
	}
}

// Booking is what must be stored for one claim of a step. Any goroutine may read it.
type Booking struct {
	Claim *corev1.PersistentVolumeClaim
	// Volume is the one that the claim is to have or, if one is to be provisioned for Node, nil.
	Volume *corev1.PersistentVolume
	Node   string
	// Nodes must all reach the volume.
	Nodes []*corev1.Node
}

// Bookings returns one for each claim.
func (r *Reservation) Bookings() []*Booking {
	bookings := make([]*Booking, len(r.choices))
	for i, c := range r.choices {
		bookings[i] = &Booking{Claim: c.claim, Volume: c.volume, Node: c.node, Nodes: r.nodes[c]}
	}
	return bookings
}

// End hands the claims back to what is stored. Any goroutine may call it.
func (r *Reservation) End() {
	v := r.volumes
	v.Tracker.Do(func() {
		for _, c := range r.choices {
			if v.claims.Refresh(keyOf(c.claim)); c.volume != nil {
				v.volumes.Refresh(c.volume.Name)
			}
		}
		r.drop()
		v.Tracker.StockChanged()
	})
}
