// Package pool keeps a Deployment of workers for each SandboxPool. It only ever
// applies what the pool says, so every gateway may run it, with no leader.
package pool

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"allot.sh/allot/api/sandbox/v1alpha1"
)

var (
	deployments = appsv1.SchemeGroupVersion.WithResource("deployments")
	applying    = metav1.PatchOptions{FieldManager: "allot-sandbox", Force: new(true)}
)

type controller struct {
	client dynamic.Interface
	base   corev1.PodTemplate
	pools  cache.Store
}

// Run serves the SandboxPools in the namespace of a template for their pods, until the context ends.
func Run(ctx context.Context, config *rest.Config, base corev1.PodTemplate, log *slog.Logger) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](100*time.Millisecond, time.Minute))
	context.AfterFunc(ctx, queue.ShutDown)
	changed := func(object any) {
		if last, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = last.Obj
		}
		if o, ok := object.(*unstructured.Unstructured); ok && o.GetKind() == "Deployment" {
			if name := o.GetLabels()[v1alpha1.PoolLabel]; name != "" {
				queue.Add(name)
			}
		} else if ok {
			queue.Add(o.GetName())
		}
	}
	watches := dynamicinformer.NewFilteredDynamicSharedInformerFactory(client, 0, base.Namespace, nil)
	pools := watches.ForResource(v1alpha1.Resource).Informer()
	for _, watch := range []cache.SharedInformer{pools, watches.ForResource(deployments).Informer()} {
		handler := cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, after any) { changed(after) }, DeleteFunc: changed}
		if _, err := watch.AddEventHandler(handler); err != nil {
			return err
		}
	}
	watches.Start(ctx.Done())
	defer watches.Shutdown()
	c := controller{client, base, pools.GetStore()}
	for name, ended := queue.Get(); !ended; name, ended = queue.Get() {
		if err := c.sync(ctx, name); err != nil && ctx.Err() == nil {
			log.Warn("cannot keep a pool's workers", "pool", name, "error", err)
			queue.AddRateLimited(name)
		} else {
			queue.Forget(name)
		}
		queue.Done(name)
	}
	return nil
}

// remove deletes the workers of a pool that has gone. The pool does not own its
// Deployment, since the scheduler would then take it for a workload of an unknown kind.
func (c controller) remove(ctx context.Context, name string) error {
	_, err := c.client.Resource(v1alpha1.Resource).Namespace(c.base.Namespace).Get(ctx, name, metav1.GetOptions{}) // the watch may lag
	if apierrors.IsNotFound(err) {
		err = c.client.Resource(deployments).Namespace(c.base.Namespace).Delete(ctx, deploymentPrefix+name, metav1.DeleteOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (c controller) sync(ctx context.Context, name string) error {
	object, exists, _ := c.pools.GetByKey(c.base.Namespace + "/" + name)
	if !exists {
		return c.remove(ctx, name)
	}
	var pool v1alpha1.SandboxPool
	if err := convert(object.(*unstructured.Unstructured), &pool); err != nil {
		return err
	}
	status, failure := c.apply(ctx, &pool)
	if failure != nil {
		status = pool.Status
		status.Message = failure.Error()
	}
	if status != pool.Status {
		patch, _ := json.Marshal([]map[string]any{{"op": "add", "path": "/status", "value": status}})
		if _, err := c.client.Resource(v1alpha1.Resource).Namespace(pool.Namespace).Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
			return err
		}
	}
	return failure
}

func (c controller) apply(ctx context.Context, pool *v1alpha1.SandboxPool) (status v1alpha1.SandboxPoolStatus, err error) {
	wanted, err := deploymentFor(pool, c.base.Template)
	if err != nil {
		return status, err
	}
	text, err := json.Marshal(wanted)
	if err != nil {
		return status, err
	}
	object, err := c.client.Resource(deployments).Namespace(pool.Namespace).Patch(ctx, wanted.Name, types.ApplyPatchType, text, applying)
	if err != nil {
		return status, err
	}
	var found appsv1.Deployment
	err = convert(object, &found)
	status.Workers, status.ReadyWorkers = found.Status.Replicas, found.Status.ReadyReplicas
	for _, condition := range found.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure {
			status.Message = condition.Message
		}
	}
	return status, err
}

func convert[T any](object *unstructured.Unstructured, into *T) error {
	return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, into)
}
