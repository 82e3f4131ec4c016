package volumes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	helpers "k8s.io/component-helpers/storage/volume"

	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock"
)

const (
	maxWriters    = 16
	writePatience = time.Minute
	// bindPatience bounds the wait for all of a step's volumes to be provisioned and bound.
	bindPatience = 10 * time.Minute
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
			r.end()
			return nil, stock.Refused(check, name, refusal)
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

func (r *Reservation) end() {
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

// Prepare stores the choices, and waits until the volume controller has bound every claim. It runs outside the loop.
func (r *Reservation) Prepare(ctx context.Context) error {
	v := r.volumes
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(maxWriters)
	for _, c := range r.choices {
		writers.Go(func() error { return c.blame(v.store(writing, c)) })
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	deadline := time.Now().Add(bindPatience)
	for _, c := range r.choices {
		late := fmt.Errorf("it was not bound within %v", bindPatience)
		if err := stock.Await(ctx, time.Until(deadline), late, func() (bool, error) { return v.isReady(c, r.nodes[c]) }); err != nil {
			return c.blame(err)
		}
	}
	return nil
}

// blame does not wrap, so that a missing claim is not taken for a missing pod.
func (c *choice) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: persistentvolumeclaim %q: %s", check, c.claim.Name, err.Error())
}

// store returns once the watch has moved past what the choice was made from, so that isReady reads nothing older.
func (v *Volumes) store(ctx context.Context, c *choice) error {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	if c.volume != nil {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return v.promise(ctx, c) })
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error { return v.selectNode(ctx, c) })
}

func (v *Volumes) promise(ctx context.Context, c *choice) error {
	client := v.Kube.CoreV1().PersistentVolumes()
	volume, err := client.Get(ctx, c.volume.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if volume.UID != c.volume.UID || volume.Spec.ClaimRef != nil && !helpers.IsVolumeBoundToClaim(volume, c.claim) {
		return fmt.Errorf("persistentvolume %q went to another claim", volume.Name)
	}
	volume, changed, err := helpers.GetBindVolumeToClaim(volume, c.claim)
	if err == nil && changed {
		volume, err = client.Update(ctx, volume, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	return stock.AwaitVersion(ctx, v.PersistentVolumes, volume)
}

func (v *Volumes) selectNode(ctx context.Context, c *choice) error {
	client := v.Kube.CoreV1().PersistentVolumeClaims(c.claim.Namespace)
	claim, err := client.Get(ctx, c.claim.Name, metav1.GetOptions{})
	if err == nil && claim.UID == c.claim.UID && !isBound(claim) && !helpers.IsDelayBindingProvisioning(claim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, helpers.AnnSelectedNode, c.node)
		claim, err = client.Update(ctx, claim, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	return stock.AwaitVersion(ctx, v.Claims, claim)
}

func (v *Volumes) isReady(c *choice, nodes []*corev1.Node) (bool, error) {
	claim := v.Claims.ByKey(keyOf(c.claim))
	switch {
	case claim == nil || claim.UID != c.claim.UID || claim.DeletionTimestamp != nil:
		return false, errors.New("it was deleted")
	case isBound(claim):
	case c.volume != nil:
		if volume := v.PersistentVolumes.ByKey(c.volume.Name); volume == nil || !helpers.IsVolumeBoundToClaim(volume, claim) {
			return false, fmt.Errorf("persistentvolume %q is no longer meant for it", c.volume.Name)
		}
		return false, nil
	case !helpers.IsDelayBindingProvisioning(claim): // how a provisioner asks for another node
		return false, fmt.Errorf("its volume could not be provisioned for node %s", c.node)
	default:
		return false, nil
	}
	volume := v.PersistentVolumes.ByKey(claim.Spec.VolumeName)
	if volume == nil {
		return false, nil
	}
	for _, node := range nodes {
		if !canUse(node, volume) {
			return false, fmt.Errorf("its persistentvolume %q cannot be reached from node %s", volume.Name, node.Name)
		}
	}
	return true, nil
}

// Finish ends the reservation. What was stored stays, since a provisioner may have acted on it.
func (r *Reservation) Finish(context.Context, []model.PodID) {
	v := r.volumes
	v.Tracker.Do(func() {
		for _, c := range r.choices {
			if v.claims.Refresh(keyOf(c.claim)); c.volume != nil {
				v.volumes.Refresh(c.volume.Name)
			}
		}
		r.end()
		v.Tracker.StockChanged()
	})
}
