package inventory

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/inventory/stock/stocktest"
	"allot.sh/allot/internal/scheduler/translate"
)

func TestPlainPodAllocatesNothing(t *testing.T) {
	servesAll := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"kind": "APIResourceList", "apiVersion": "v1"}`)
	}))
	defer servesAll.Close()
	watches, err := kube.NewWatches(t.Context(), &rest.Config{Host: servesAll.URL}, "default", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	loop := stocktest.NewLoop(t)
	in := New(t.Context(), kube.NewFollower(watches), loop, nil)
	if in.devices == nil {
		t.Fatal("no devices")
	}
	loop.DescribePod = func(*corev1.Pod, *model.Pod) {}
	loop.Pods.Set("p", `spec: {containers: [{name: main, resources: {requests: {nvidia.com/gpu: 1}}, volumeMounts: [{name: token}]}],
		volumes: [{name: token, projected: {sources: [{configMap: {name: kube-root-ca.crt}}]}}]}`)
	pod := loop.Pods.ByKey("p")
	fact, step := translate.Pod(pod, translate.Membership{Group: "g"}), []model.Placement{{Pod: "p", Node: "n"}}
	if allocations := testing.AllocsPerRun(10, func() {
		if in.DescribePod(pod, &fact); fact.Needs.Stocked || fact.Problem != "" || in.Reserve(step) != nil {
			t.Errorf("it needs something: %+v", fact)
		}
		in.ForgetPod(pod)
	}); allocations > 0 {
		t.Errorf("it costs %v allocations", allocations)
	}
}
