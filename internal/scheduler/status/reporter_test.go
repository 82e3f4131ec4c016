package status

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/kube"
	"allot.sh/allot/internal/model"
)

var disk = corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceEphemeralStorage: resource.MustParse("1Gi")}}

// emptyReporter returns one whose watches hold nothing, and for which every pod is in the group team/job.
func emptyReporter(t *testing.T) *Reporter {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	watches, err := kube.NewWatches(t.Context(), &rest.Config{Host: server.URL}, "default", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return New(Options{Cluster: kube.NewCluster(nil, watches), GroupOf: func(*corev1.Pod) model.GroupID { return "team/job" }})
}

func TestAGroupIsForgottenThoughTheSchedulerSpeaksOfItLate(t *testing.T) {
	r := emptyReporter(t)
	r.groupChanged(&v2alpha2.PodGroup{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "job"}}, nil)
	r.Charge("team/job", "q", false)
	if err := r.syncRecord(t.Context(), "team/job"); err != nil || len(r.groups) > 0 {
		t.Errorf("%d groups are remembered: %v", len(r.groups), err)
	}
}

func TestANamespaceIsForgottenWithItsLastPod(t *testing.T) {
	r := emptyReporter(t)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: disk}}}}
	r.podChanged(nil, pod)
	r.podChanged(nil, pod)
	if r.podChanged(pod, nil); len(r.kinds.summed["team"]) != 1 {
		t.Errorf("with one pod left, the sums are of %v", r.kinds.summed)
	}
	if r.podChanged(pod, nil); len(r.kinds.summed)+len(r.kinds.pods) > 0 {
		t.Errorf("with no pods, %v and %v are remembered", r.kinds.summed, r.kinds.pods)
	}
}

func TestAGangIsToldThatItLacksPodsOnlyOnceThatLasts(t *testing.T) {
	r, told := emptyReporter(t), false
	r.waitingIn = func(string) []*corev1.Pod { told = true; return nil }
	lacks := func(have int) {
		r.Verdict(model.Verdict{Group: "team/job", Reasons: []model.Reason{{Code: model.NotReady, Need: 8, Have: have}}})
		if err := r.syncVerdict(t.Context(), "team/job"); err != nil {
			t.Fatal(err)
		}
	}
	r.podChanged(nil, &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: disk}}}})
	began := time.Now()
	if lacks(1); told && time.Since(began) < gatheringPatience {
		t.Error("it was told at once")
	}
	r.groups["team/job"].gatheringSince = began.Add(-gatheringPatience)
	if lacks(2); !told {
		t.Error("a further pod began the wait again")
	}
}
