package example_test

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/kube/install"
	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/localcluster/example"
)

func TestExampleFitsItsCluster(t *testing.T) {
	cluster := clustertest.Start(t, localcluster.Options{Controllers: true})
	if err := install.Install(t.Context(), cluster.Config, install.DefaultNamespace); err != nil {
		t.Fatal(err)
	}
	if err := example.Create(t.Context(), cluster.Config); err != nil {
		t.Fatal(err)
	}
	clustertest.Eventually(t, func() error {
		pods, err := cluster.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var gpus int64
		for _, pod := range pods.Items {
			request := pod.Spec.Containers[0].Resources.Requests["nvidia.com/gpu"]
			gpus += request.Value()
		}
		if len(pods.Items) != 12 || gpus > example.Nodes*localcluster.GPUsPerNode {
			return fmt.Errorf("%d pods ask for %d GPUs, want 12 that fit", len(pods.Items), gpus)
		}
		return nil
	})
}
