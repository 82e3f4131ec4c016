// Package volumes puts pods where their persistent volumes can be reached, and
// chooses volumes for the claims that wait for their first consumer.
package volumes

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"allot.sh/allot/internal/scheduler/inventory/stock"
)

// Check opens a pod's problem.
const Check = "VolumeBinding"

// Options say what Volumes reads.
type Options struct {
	Tracker *stock.Tracker

	Nodes             stock.Source[*corev1.Node]
	Claims            stock.Source[*corev1.PersistentVolumeClaim]
	PersistentVolumes stock.Source[*corev1.PersistentVolume]
	Classes           stock.Source[*storagev1.StorageClass]
	Drivers           stock.Source[*storagev1.CSIDriver]
	CSINodes          stock.Source[*storagev1.CSINode]
	Capacities        stock.Source[*storagev1.CSIStorageCapacity]
}

// Volumes belongs to the scheduler's loop.
type Volumes struct {
	Options

	claims   *stock.Mirror[*corev1.PersistentVolumeClaim]
	volumes  *stock.Mirror[*corev1.PersistentVolume]
	classes  *stock.Mirror[*storagev1.StorageClass]
	drivers  *stock.Mirror[*storagev1.CSIDriver]
	csiNodes *stock.Mirror[*storagev1.CSINode]

	// free holds the volumes that name no claim, and promised the others, by that claim's key.
	free       nearby[*corev1.PersistentVolume]
	promised   stock.Index[string, *corev1.PersistentVolume]
	capacities nearby[*storagev1.CSIStorageCapacity]
	// limited holds, by driver, the nodes that limit how many of its volumes are attached.
	limited stock.Index[string, string]

	users map[types.UID]*user
	// awaiting holds the pods that wait to bind each late claim.
	awaiting stock.Index[string, types.UID]
	// sole gives the one pod that may use each ReadWriteOncePod claim.
	sole map[string]types.UID
	// planned holds, by claim, the choices of the steps being bound, and spoken the volumes in them.
	planned map[string]*choice
	spoken  map[string]bool
}

// New follows sources that are not yet followed.
func New(o Options) *Volumes {
	v := &Volumes{
		Options: o, free: nearby[*corev1.PersistentVolume]{}, capacities: nearby[*storagev1.CSIStorageCapacity]{},
		promised: stock.Index[string, *corev1.PersistentVolume]{}, limited: stock.Index[string, string]{},
		awaiting: stock.Index[string, types.UID]{},
		users:    map[types.UID]*user{}, sole: map[string]types.UID{}, planned: map[string]*choice{}, spoken: map[string]bool{},
	}
	v.claims = stock.NewMirror(o.Tracker, "PersistentVolumeClaim", o.Claims, nil)
	v.volumes = stock.NewMirror(o.Tracker, "PersistentVolume", o.PersistentVolumes, v.volumeChanged)
	v.classes = stock.NewMirror(o.Tracker, "StorageClass", o.Classes, nil)
	v.drivers = stock.NewMirror(o.Tracker, "CSIDriver", o.Drivers, nil)
	v.csiNodes = stock.NewMirror(o.Tracker, "CSINode", o.CSINodes, v.csiNodeChanged)
	stock.NewMirror(o.Tracker, "CSIStorageCapacity", o.Capacities, v.capacityChanged)
	return v
}

func (v *Volumes) volumeChanged(before, after *corev1.PersistentVolume) {
	if before != nil {
		if ref := before.Spec.ClaimRef; ref != nil {
			v.promised.Remove(stock.Key(ref.Namespace, ref.Name), before)
		} else {
			v.free.remove(volumeLabels(before), before)
		}
	}
	if after != nil {
		if ref := after.Spec.ClaimRef; ref != nil {
			v.promised.Add(stock.Key(ref.Namespace, ref.Name), after)
		} else {
			v.free.add(volumeLabels(after), after)
		}
	}
}

func (v *Volumes) capacityChanged(before, after *storagev1.CSIStorageCapacity) {
	if before != nil {
		v.capacities.remove(capacityLabels(before), before)
	}
	if after != nil {
		v.capacities.add(capacityLabels(after), after)
	}
}

// label is a node label. The zero label stands for any node.
type label struct{ key, value string }

// nearby files objects under labels of which a node must have one to reach them,
// so that asking about a node does not visit the local disks of all the others.
type nearby[T comparable] map[string]stock.Index[string, T]

func (n nearby[T]) add(labels []label, object T) {
	for _, l := range labels {
		if n[l.key] == nil {
			n[l.key] = stock.Index[string, T]{}
		}
		n[l.key].Add(l.value, object)
	}
}

func (n nearby[T]) remove(labels []label, object T) {
	for _, l := range labels {
		if n[l.key].Remove(l.value, object); len(n[l.key]) == 0 {
			delete(n, l.key)
		}
	}
}

// to yields every object that a node can reach, and maybe others, in no order.
func (n nearby[T]) to(node *corev1.Node) iter.Seq[T] {
	return func(yield func(T) bool) {
		for key, byValue := range n {
			for object := range byValue[node.Labels[key]] {
				if !yield(object) {
					return
				}
			}
		}
	}
}

func volumeLabels(volume *corev1.PersistentVolume) (labels []label) {
	if volume.Spec.NodeAffinity == nil || volume.Spec.NodeAffinity.Required == nil {
		return []label{{}}
	}
	for _, term := range volume.Spec.NodeAffinity.Required.NodeSelectorTerms {
		if len(term.MatchExpressions) == 0 || term.MatchExpressions[0].Operator != corev1.NodeSelectorOpIn {
			return []label{{}}
		}
		for _, value := range term.MatchExpressions[0].Values {
			labels = append(labels, label{term.MatchExpressions[0].Key, value})
		}
	}
	return labels
}

func capacityLabels(capacity *storagev1.CSIStorageCapacity) []label {
	if capacity.NodeTopology == nil {
		return nil // it can be reached from nowhere
	}
	var chosen label
	for key, value := range capacity.NodeTopology.MatchLabels {
		if key > chosen.key {
			chosen = label{key, value}
		}
	}
	return []label{chosen}
}
