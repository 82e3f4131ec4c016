// Package suspender evicts a whole group by suspending its workload and then
// resuming it. The workload's controller stops the pods itself, so it does not
// count them as failures, and the PodGroup stays, so the group keeps its age.
package suspender

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"allot.sh/allot/api"
	"allot.sh/allot/internal/controller/grouper"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/kube/objects"
	"allot.sh/allot/internal/kube/write"
	"allot.sh/allot/internal/workload/pipeline"
	"allot.sh/allot/workloadmap"
)

const (
	// patience is how long a controller may do nothing about a suspended workload's pods.
	patience = 15 * time.Second
	// Any change to a pod looks like its controller's, and its owner can make them for ever. So the
	// whole wait is bounded too: by what a controller at its usual rate limit needs, up to longestWait.
	timePerPod  = 200 * time.Millisecond
	longestWait = 2 * time.Minute

	pollInterval = 10 * time.Millisecond
	markVersion  = 1
)

// mark is the value of [api.ResumeAnnotation].
type mark struct {
	Version int `json:"version"`
	// UID keeps a copy of the annotation on another object from counting.
	UID types.UID `json:"uid"`
	// Generation is the workload's, just before it was suspended.
	Generation int64 `json:"generation"`
}

// Suspender suspends and resumes workloads.
type Suspender struct {
	cluster *kube.Cluster
	groups  *grouper.Grouper
	store   *objects.Store

	inHand sync.Map      // the UIDs of the workloads that Stop has suspended
	owed   chan struct{} // says that a workload may have been left suspended
}

// New returns a Suspender for the workloads that a grouper knows.
func New(c *kube.Cluster, groups *grouper.Grouper) (*Suspender, error) {
	store, err := objects.NewStore(c.Config)
	return &Suspender{cluster: c, groups: groups, store: store, owed: make(chan struct{}, 1)}, err
}

// Stop tries to stop all the running pods of one group. It returns those that it
// has stopped; any others are the caller's to evict. A workload that is stopped
// for good stays suspended, as if its user had done it. With insist, disruption budgets have no say.
func (s *Suspender) Stop(ctx context.Context, pods []*corev1.Pod, forGood, insist bool) (stopped []*corev1.Pod) {
	workload, ok := s.groups.SwitchOf(pods[0])
	if !ok || (!insist && !s.budgetsAllow(ctx, pods)) {
		return nil
	}
	if _, taken := s.inHand.LoadOrStore(workload.UID, true); taken {
		return nil
	}
	stopped, err := s.cycle(ctx, workload, pods, forGood)
	s.inHand.Delete(workload.UID)
	if err != nil && !apierrors.IsNotFound(err) {
		s.cluster.Log.Warn("cannot suspend and resume", "kind", workload.Kind.Kind, "workload", workload.Namespace+"/"+workload.Name, "error", err)
		select { // even a write that failed may have happened
		case s.owed <- struct{}{}:
		default:
		}
	}
	return stopped
}

func (s *Suspender) cycle(ctx context.Context, workload grouper.Switch, pods []*corev1.Pod, forGood bool) (stopped []*corev1.Pod, err error) {
	resource, err := s.store.Resource(ctx, workload.Kind)
	if err != nil {
		return nil, err
	}
	client := s.store.Client.Resource(resource.GroupVersionResource).Namespace(workload.Namespace)
	suspended, err := write.Edit(ctx, client, workload.Name, func(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		if forGood && object.GetUID() == workload.UID {
			object = unmarked(object)
			pipeline.MarkStopped(object)
			return workload.Map.Suspend(object)
		}
		return suspend(workload.Map, object, workload.UID)
	})
	switch {
	case !suspended:
		return nil, err
	case forGood:
		WarnOfBlock(ctx, s.cluster, workload, "it has run for its "+api.MaxRuntimeAnnotation)
		return s.await(ctx, pods), nil
	}
	return s.await(ctx, pods), resume(ctx, client, workload.Map, workload.Name)
}

// suspend marks the workload in the same edit. It leaves alone one that the user has suspended.
func suspend(m *workloadmap.Map, object *unstructured.Unstructured, uid types.UID) (*unstructured.Unstructured, error) {
	edited, err := m.Suspend(object)
	if err != nil {
		return nil, err
	}
	if patch, err := workloadmap.Patch(object, edited); patch == nil || object.GetUID() != uid {
		return object, err
	}
	text, err := json.Marshal(mark{markVersion, uid, object.GetGeneration()})
	edited.SetAnnotations(objects.Overlay(edited.GetAnnotations(), map[string]string{api.ResumeAnnotation: string(text)}))
	return edited, err
}

// resume undoes Allot's own suspension, and no other.
func resume(ctx context.Context, client dynamic.ResourceInterface, m *workloadmap.Map, name string) error {
	_, err := write.Edit(ctx, client, name, func(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		var found mark
		if json.Unmarshal([]byte(object.GetAnnotations()[api.ResumeAnnotation]), &found) != nil || found.Version != markVersion || found.UID != object.GetUID() {
			return object, nil
		}
		// One generation is Allot's own. Two more may be the user resuming it and suspending it again.
		if object.GetGeneration() >= found.Generation+3 {
			return unmarked(object), nil
		}
		return m.Resume(unmarked(object))
	})
	return err
}

func unmarked(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", api.ResumeAnnotation)
	return object
}

// Set suspends or resumes a workload at its user's wish, which overrides Allot's.
func Set(ctx context.Context, client dynamic.ResourceInterface, m *workloadmap.Map, name string, suspended bool) (changed bool, err error) {
	act := m.Resume
	if suspended {
		act = m.Suspend
	}
	changed, err = write.Edit(ctx, client, name, func(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		if object = unmarked(object); pipeline.Pause(object, suspended) {
			return object, nil
		}
		edited, err := act(object)
		if err != nil {
			return nil, refusal{err}
		}
		return edited, nil
	})
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) { // as when its version of the kind lacks the field
		err = refusal{err}
	}
	return changed, err
}

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refused reports whether an error of [Set] means that the workload, as it is written, cannot be suspended.
func Refused(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// await returns the pods that have begun to stop, once all have or the rest have long been left alone.
func (s *Suspender) await(ctx context.Context, pods []*corev1.Pod) []*corev1.Pod {
	var running map[types.UID]string // the resourceVersion of each
	latest := time.Now().Add(min(patience+time.Duration(len(pods))*timePerPod, longestWait))
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		before := running
		running = map[types.UID]string{}
		for _, pod := range pods {
			now := s.cluster.Pods.Get(pod.Namespace, pod.Name)
			if now != nil && now.UID == pod.UID && now.DeletionTimestamp == nil && now.Status.Phase != corev1.PodSucceeded {
				running[pod.UID] = now.ResourceVersion
			}
		}
		if !maps.Equal(before, running) {
			deadline = time.Now().Add(patience)
		}
		if len(running) == 0 || ctx.Err() != nil || time.Now().After(deadline) || time.Now().After(latest) {
			return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return running[pod.UID] != "" })
		}
	}
}

// budgetsAllow reports whether the Eviction API would let all the pods go. A dry
// run judges each pod alone, so the pods under each budget are counted too.
func (s *Suspender) budgetsAllow(ctx context.Context, pods []*corev1.Pod) bool {
	for _, budget := range s.cluster.DisruptionBudgets.List() {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || budget.Namespace != pods[0].Namespace {
			continue
		}
		var covered int32
		for _, pod := range pods {
			if !selector.Matches(labels.Set(pod.Labels)) {
				continue
			}
			if covered++; covered > budget.Status.DisruptionsAllowed || s.dryRun(ctx, pod) != nil {
				return false
			}
		}
	}
	return true
}

func (s *Suspender) dryRun(ctx context.Context, pod *corev1.Pod) error {
	return write.Evict(ctx, s.cluster.Kube, pod, &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
}
