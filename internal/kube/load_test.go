package kube_test

import (
	"fmt"
	"log/slog"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
)

func TestLongListsAreLoadedWhole(t *testing.T) {
	const many = 300
	ctx, local := t.Context(), clustertest.Start(t, localcluster.Options{})
	var creating errgroup.Group
	creating.SetLimit(8)
	creating.Go(func() error { return install.Install(ctx, local.Config, install.DefaultNamespace) })
	creating.Go(func() error { return local.AddNodes(ctx, localcluster.Racks(many)...) })
	for i := range many {
		creating.Go(func() error {
			meta := metav1.ObjectMeta{Name: fmt.Sprint("p", i), Labels: map[string]string{"rank": fmt.Sprint(i % 7)}}
			limits := corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(int64(1+i%5), resource.DecimalSI)}
			spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Limits: limits}}}}
			_, err := local.Client.CoreV1().Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: spec}, metav1.CreateOptions{})
			return err
		})
	}
	if err := creating.Wait(); err != nil {
		t.Fatal(err)
	}
	clustertest.Eventually(t, func() error { // the API server's cache may be a moment behind
		watches, err := kube.NewWatches(ctx, local.Config, install.DefaultNamespace, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		c := kube.NewFollower(watches)
		if _, err := c.Load(ctx, ""); err != nil || len(c.Pods.List()) != many || len(c.Nodes.List()) != many {
			return fmt.Errorf("%d pods, %d nodes and the error %w", len(c.Pods.List()), len(c.Nodes.List()), err)
		}
		for i := range many {
			pod := c.Pods.Get("default", fmt.Sprint("p", i))
			if pod.Labels["rank"] != fmt.Sprint(i%7) || pod.Spec.Containers[0].Resources.Requests.Cpu().Value() != int64(1+i%5) || pod.ManagedFields != nil {
				t.Fatalf("pod %d is %v", i, pod)
			}
		}
		return nil
	})
}
