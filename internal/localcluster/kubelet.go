package localcluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	kubeletWorkers = 8
	byNode         = "node"
)

// kubelet stands in for the kubelets of all simulated nodes. It runs nothing,
// and only reports the life that nextStep gives each pod.
type kubelet struct {
	client kubernetes.Interface
	log    *slog.Logger
	nodes  cache.SharedIndexInformer // simulated ones only
	pods   cache.SharedIndexInformer // bound ones only
	queue  workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

func newKubelet(client kubernetes.Interface, log *slog.Logger) (*kubelet, error) {
	nodeOf := func(pod any) ([]string, error) { return []string{pod.(*corev1.Pod).Spec.NodeName}, nil }
	k := &kubelet{
		client: client,
		log:    log,
		nodes: coreinformers.NewFilteredNodeInformer(client, 0, nil,
			func(o *metav1.ListOptions) { o.LabelSelector = SimulatedLabel + "=true" }),
		pods: coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0, cache.Indexers{byNode: nodeOf},
			func(o *metav1.ListOptions) { o.FieldSelector = "spec.nodeName!=" }),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](5*time.Millisecond, 5*time.Second)),
	}
	enqueue := func(pod any) { k.queue.Add(cache.MetaObjectToName(pod.(*corev1.Pod))) }
	_, podsErr := k.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, pod any) { enqueue(pod) },
	})
	_, nodesErr := k.nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(node any) {
		pods, _ := k.pods.GetIndexer().ByIndex(byNode, node.(*corev1.Node).Name)
		for _, pod := range pods {
			enqueue(pod)
		}
	}})
	return k, errors.Join(podsErr, nodesErr)
}

func (k *kubelet) run(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { k.nodes.RunWithContext(ctx) })
	running.Go(func() { k.pods.RunWithContext(ctx) })
	for range kubeletWorkers {
		running.Go(func() { k.work(ctx) })
	}
	<-ctx.Done()
	k.queue.ShutDown()
	running.Wait()
}

func (k *kubelet) work(ctx context.Context) {
	for {
		name, closed := k.queue.Get()
		if closed {
			return
		}
		// After a conflict, the watch brings the newer pod.
		if err := k.advance(ctx, name); err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			k.queue.Forget(name)
		} else if ctx.Err() == nil {
			k.log.Warn("The stand-in kubelet could not update a pod", "pod", name, "error", err)
			k.queue.AddRateLimited(name)
		}
		k.queue.Done(name)
	}
}

func (k *kubelet) advance(ctx context.Context, name cache.ObjectName) error {
	pod, err := corelisters.NewPodLister(k.pods.GetIndexer()).Pods(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	if _, simulated, _ := k.nodes.GetStore().GetByKey(pod.Spec.NodeName); !simulated {
		return nil
	}
	pods := k.client.CoreV1().Pods(pod.Namespace)
	switch step := nextStep(pod, time.Now()); {
	case step.report != nil:
		_, err = pods.UpdateStatus(ctx, step.report, metav1.UpdateOptions{})
	case step.remove:
		err = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case step.wait > 0:
		k.queue.AddAfter(name, step.wait)
	}
	return err
}
