package setup_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/internal/localcluster"
	"allot.sh/allot/internal/localcluster/clustertest"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/setup"
	"allot.sh/allot/internal/scheduler/translate"
)

func TestSetupKeepsItsStoredForm(t *testing.T) {
	const version1 = `{"version":1,"schedulerNames":["mine"],"settings":{"gpuStrategy":"spread","brokenGrace":"1m30s"},"drainOn":{"taints":["broken"]}}`
	want := setup.Setup{
		Names: []string{"mine"}, Namespace: "default", DrainOn: translate.DrainTriggers{Taints: []string{"broken"}},
		Settings: model.Settings{GPUStrategy: model.Spread, BrokenGrace: 90 * time.Second},
	}
	kube := clustertest.Start(t, localcluster.Options{}).Client
	published, err := want.ConfigMap()
	if err != nil {
		t.Fatal(err)
	}
	clustertest.Eventually(t, func() error {
		_, err := kube.CoreV1().ConfigMaps("default").Apply(t.Context(), published, metav1.ApplyOptions{FieldManager: "test"})
		return err
	})
	stored, err := kube.CoreV1().ConfigMaps("default").Get(t.Context(), setup.Name, metav1.GetOptions{})
	if err != nil || stored.Data["setup.json"] != version1 {
		t.Errorf("stored %v, %v; want %s", stored.Data, err, version1)
	}
	// A setting that is zero must not come back as its default.
	got := setup.Setup{Namespace: "default", Settings: model.DefaultSettings()}
	if err := got.Fetch(t.Context(), kube); err != nil || !cmp.Equal(got, want) {
		t.Errorf("fetched with the error %v, and the difference %s", err, cmp.Diff(want, got))
	}
}
