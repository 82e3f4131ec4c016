package replica

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"allot.sh/allot/api"
	"allot.sh/allot/api/scheduling/v2alpha2"
	"allot.sh/allot/internal/model"
	"allot.sh/allot/internal/scheduler/translate"
)

// regrouped returns a pod that was bound in the group g under a queue, and now names another group.
func regrouped(name string, age time.Duration, queue string) *corev1.Pod {
	record := translate.Record{Group: "g", Subgroup: "workers", Terms: model.Terms{Home: model.Home{Queue: queue}, Started: noon}}
	pod := podAt(name, noon.Add(-age), map[string]string{api.PodGroupAnnotation: "nothing", api.RunAnnotation: record.Annotation()})
	pod.Spec.NodeName = "n"
	return pod
}

func expectRun(t *testing.T, r *Replica, when, want string) {
	t.Helper()
	got, state := "", r.State()
	for _, g := range state.Facts.Groups {
		got += fmt.Sprintf("%s in %s", state.Groups[g.ID].Name, g.Queue)
		if g.Began != nil {
			got += ", began in " + g.Began.Home.Queue
		}
		if g.Orphaned {
			got += ", orphaned"
		}
	}
	if got != want {
		t.Errorf("%s: got %q, want %q", when, got, want)
	}
}

func TestARunBeganAsItsOldestStayingPodSays(t *testing.T) {
	older, newer := regrouped("b", 2*time.Hour, "first"), regrouped("a", time.Hour, "second")
	r := load(t, []corev1.Pod{*newer, *older}, v2alpha2.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "g", UID: "g"}, Spec: v2alpha2.PodGroupSpec{Queue: "edited"},
	})
	expectRun(t, r, "at the start", "g in edited, began in first")
	for _, p := range r.State().Facts.Pods {
		if p.Group != "team/g" || p.Subgroup != "workers" {
			t.Errorf("pod %s is in %s, %q", p.Name, p.Group, p.Subgroup)
		}
	}
	older = older.DeepCopy()
	older.DeletionTimestamp = new(metav1.NewTime(noon))
	r.mirror.SetPod(older)
	expectRun(t, r, "with the older pod leaving", "g in edited, began in second")
	newer = newer.DeepCopy()
	newer.Status.Phase = corev1.PodSucceeded
	r.mirror.SetPod(newer)
	expectRun(t, r, "with the newer pod done", "g in edited, began in first")
	r.mirror.RemovePod(older)
	expectRun(t, r, "with no pod on a node", "g in edited")
}

func TestARunWithoutItsPodGroupIsAnOrphan(t *testing.T) {
	pod := regrouped("a", time.Hour, "first")
	r := load(t, []corev1.Pod{*pod})
	expectRun(t, r, "at the start", "g in first, began in first, orphaned")
	r.mirror.RemovePod(pod)
	expectRun(t, r, "without its pod", "")
	r.mirror.SetPod(pod)
	r.mirror.SetGroup(&v2alpha2.PodGroup{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "g", UID: "g"}, Spec: v2alpha2.PodGroupSpec{Queue: "new"}})
	expectRun(t, r, "with its PodGroup back", "g in new, began in first")
}
